"""One Python file out of this package's modules: the definitions that some names need, and nothing else."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_PACKAGE = "edgernn"
_ROOT = Path(__file__).parents[3]

Symbol = tuple[str, str]  # a module, and a name that it defines


def _is_internal(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == _PACKAGE


def _defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return [
            node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        ]
    return []


@dataclass
class _Module:
    name: str
    lines: list[bytes]
    statements: list[ast.stmt]
    definitions: dict[str, list[ast.stmt]] = field(default_factory=dict)
    internal: dict[str, Symbol] = field(default_factory=dict)  # by the name that it is imported as
    external: dict[str, tuple[str, str]] = field(default_factory=dict)  # likewise: (from where, what)


@cache
def _read(name: str) -> _Module:
    source = (_ROOT / f"{name.replace('.', '/')}.py").read_bytes()
    tree = ast.parse(source)
    module = _Module(name, source.splitlines(), tree.body)
    for statement in tree.body:
        for defined in _defined_by(statement):
            module.definitions.setdefault(defined, []).append(statement)
        if isinstance(statement, ast.Import | ast.ImportFrom) and not _is_internal(statement):
            origin = getattr(statement, "module", "")
            module.external |= {x.asname or x.name.split(".")[0]: (origin, ast.unparse(x)) for x in statement.names}
    for node in ast.walk(tree) if f"    from {_PACKAGE}".encode() in source else tree.body:
        if isinstance(node, ast.ImportFrom) and _is_internal(node):
            module.internal |= {each.asname or each.name: (str(node.module), each.name) for each in node.names}
    return module


def _resolve(symbol: Symbol) -> Symbol:
    imported = _read(symbol[0]).internal.get(symbol[1])
    return _resolve(imported) if imported else symbol


def _names_in(statement: ast.stmt) -> Iterator[ast.Name]:
    """Those that may be the module's. A function's own variables hide them."""
    nodes = list(ast.walk(statement))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)} if isinstance(statement, ast.FunctionDef) else set()
    return (node for node in nodes if isinstance(node, ast.Name) and node.id not in own)


class _Carrier:
    def __init__(self, roots: Mapping[str, Symbol]) -> None:
        self.names = {symbol: name for name, symbol in roots.items()}
        self.kept: dict[str, set[ast.stmt]] = {}
        self.imports: dict[str, tuple[str, str]] = {}
        self._visited: set[Symbol] = set()
        for symbol in roots.values():
            self._visit(symbol)

    def _visit(self, symbol: Symbol) -> None:
        if symbol in self._visited:
            return
        self._visited.add(symbol)
        module, name = _read(symbol[0]), symbol[1]
        taken = name in self.names.values()
        self.names.setdefault(symbol, f"{name}_of_{module.name.rpartition('.')[2]}" if taken else name)
        for statement in module.definitions[name]:
            self.kept.setdefault(module.name, set()).add(statement)
            for used in _names_in(statement):
                if used.id in module.external:
                    if self.imports.setdefault(used.id, module.external[used.id]) != module.external[used.id]:
                        raise ImportError(f"{module.name} imports {used.id} from elsewhere than another module does")
                elif used.id in module.internal or used.id in module.definitions:
                    self._visit(_resolve((module.name, used.id)))

    def in_import_order(self, name: str, seen: set[str]) -> Iterator[str]:
        if name in self.kept and name not in seen:
            seen.add(name)
            for imported in _read(name).internal.values():
                if imported[0] in self.kept:
                    yield from self.in_import_order(imported[0], seen)
            yield name

    def text_of(self, module: _Module, statement: ast.stmt) -> str:
        """Under the names that things have here, with the comments above it and without the package's imports."""
        lines = dict(enumerate(module.lines, 1))
        for used in sorted(_names_in(statement), key=lambda node: -node.col_offset):
            if (name := self.names.get(_resolve((module.name, used.id)), used.id)) != used.id:
                line = lines[used.lineno]
                lines[used.lineno] = line[: used.col_offset] + name.encode() + line[used.end_col_offset :]
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            name = self.names[module.name, statement.name]
            lines[statement.lineno] = re.sub(rb"\w+(?=[(:])", name.encode(), lines[statement.lineno], count=1)
        for node in ast.walk(statement):
            if isinstance(node, ast.ImportFrom) and _is_internal(node):
                for number in range(node.lineno, (node.end_lineno or 0) + 1):
                    del lines[number]
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        while lines.get(first - 1, b"").startswith(b"#"):
            first -= 1
        return "\n".join(lines[n].decode() for n in range(first, (statement.end_lineno or 0) + 1) if n in lines)

    def import_lines(self) -> list[str]:
        origins: dict[str, list[str]] = {}
        for origin, what in sorted(self.imports.values()):
            origins.setdefault(origin, []).append(what)
        plain = [f"import {what}" for what in origins.pop("", [])]
        return plain + [f"from {origin} import {', '.join(names)}" for origin, names in origins.items()]


def carry(roots: Mapping[str, Symbol]) -> str:
    """Source that defines each root under the name that it has here. Other names that clash get their module's."""
    carrier, seen = _Carrier(roots), set[str]()
    parts = ["\n".join(carrier.import_lines())]
    for name in [each for kept in carrier.kept for each in carrier.in_import_order(kept, seen)]:
        module = _read(name)
        texts = [carrier.text_of(module, each) for each in module.statements if each in carrier.kept[name]]
        spaced = [f"\n\n{text}\n\n" if "\n" in text else text for text in texts]
        parts.append(f"# ---- {name}\n\n" + re.sub(r"\n{4,}", "\n\n\n", "\n".join(spaced)).strip())
    return "\n\n\n".join(parts)
