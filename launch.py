"""The `icl` command, from a checkout. Try: python launch.py --help"""

from icl.cli.main import main

if __name__ == "__main__":
    main()
