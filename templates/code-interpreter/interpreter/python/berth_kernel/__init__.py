"""The Python kernel: IPython's, with E2B's formats and the sandbox's variables."""
