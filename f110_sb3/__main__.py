import sys

from f110_sb3.cli import main

if __name__ == "__main__":
    sys.exit(main())
