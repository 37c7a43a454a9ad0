"""`tc-optimize install-skill`."""

from .options import Parser, names, print_json


def run(words: list[str], script_args: list[str], as_json: bool) -> int:
    parser = Parser("install-skill", "Teaches coding assistants to use tc-optimize, in the project of this folder.")
    parser.add_argument(
        "--for", dest="hosts", type=names, metavar="HOST,...", help="claude, codex, cursor (default all)"
    )
    parser.add_argument("--user", action="store_true", help="for all your projects, under the home folder")
    parser.add_argument("--force", action="store_true", help="replace copies that you have edited")
    options = vars(parser.parse_args(words))

    from .installation import install_skill

    folders = [str(folder) for folder in install_skill(**options)]
    if as_json:
        print_json({"installed": folders})
    else:
        print("\n".join(f"Installed the skill in {folder}" for folder in folders))
    return 0
