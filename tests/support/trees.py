"""Views of a timers document for assertions. Written apart from the code under test."""


def blocks(tree):
    """Every block below the root, by its path."""
    found, pending = {}, [("", tree)]
    for path, block in pending:
        for name, child in block.get("children", {}).items():
            found[path + name] = child
            pending.append((f"{path}{name}/", child))
    return found


def counts(tree):
    return {path: block["count"] for path, block in blocks(tree).items()}


def totals(tree):
    return {path: block["total"] for path, block in blocks(tree).items()}


def parallel(tree):
    return {path for path, block in blocks(tree).items() if block.get("is_parallel")}
