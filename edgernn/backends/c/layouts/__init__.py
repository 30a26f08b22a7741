"""How each instruction set stores a matrix. A layout is a function from `Rows` to the bytes that its kernel reads."""
