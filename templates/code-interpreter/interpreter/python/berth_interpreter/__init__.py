"""The code interpreter's HTTP service. docs/interpreter.md describes what it offers."""
