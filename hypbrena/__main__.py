"""`python -m hypbrena`."""

from hypbrena.cli import main

if __name__ == "__main__":
    main()
