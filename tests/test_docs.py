import pkgutil
import re
from pathlib import Path
from types import ModuleType

import pytest

import jaxbn as bn
from jaxbn.cli import _commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
@pytest.mark.filterwarnings("default::jaxbn.core.JaxbnWarning")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        same_line_numbers = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(same_line_numbers, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_api_page_lists_every_public_name_and_command():
    page = (ROOT / "docs" / "api.md").read_text()
    modules = [bn, *(m for m in map(vars(bn).get, bn.__all__) if isinstance(m, ModuleType))]
    names = {name for module in modules for name in module.__all__} - {"__version__"}
    names |= {found.name.replace("_", "-") for found in pkgutil.iter_modules(_commands.__path__)}
    assert sorted(name for name in names if f"`{name}`" not in page) == []
