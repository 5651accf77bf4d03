from gpufma.cli import main

main(prog_name="gpufma")
