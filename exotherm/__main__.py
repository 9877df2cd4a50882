"""`python -m exotherm`."""

from exotherm.cli import main

if __name__ == "__main__":
    main(prog_name="exotherm")
