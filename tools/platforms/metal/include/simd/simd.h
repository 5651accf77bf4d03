// naga includes this header, but needs nothing that the stand-in metal_stdlib lacks.
