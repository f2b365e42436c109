def verdict(met: bool, is_right: bool = True) -> str:
    """The last column of a row, in rich's markup."""
    return "[bold red]WRONG" if not is_right else "[green]met" if met else "[bold red]MISSED"
