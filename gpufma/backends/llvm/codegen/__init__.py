"""Jobs to the text of LLVM IR."""
