"""MkDocs hooks. The site is laid out as the repository is, so the same links work in both."""

import html
import posixpath
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2]
TOP_PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
LINK_TO_SOURCE = re.compile(r"\]\(((?!https?:)[^)\s]*(?:\.py|LICENSE))\)")
EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files, config):
    """Keep the manual under docs/, and add the top pages and a page for each source file that is linked."""
    manual = [file for file in files if file.src_dir == config.docs_dir]
    paths = TOP_PAGES + [f"docs/{file.src_uri}" for file in manual if not file.inclusion.is_excluded()]
    own = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    sources = {source for file in own if file.is_documentation_page() for source in _sources_linked(file)}
    others = [file for file in files if file.src_dir != config.docs_dir]
    return Files(others + own + [_page_of(source, config) for source in sorted(sources)])


def on_page_markdown(markdown, **_):
    return LINK_TO_SOURCE.sub(r"](\1.md)", markdown)


def on_page_content(content, **_):
    """Equations become MathML, which browsers draw with no script."""
    return EQUATION.sub(_mathml, content)


def _sources_linked(file):
    folder = posixpath.dirname(file.src_uri)
    links = LINK_TO_SOURCE.findall(file.content_string)
    return [posixpath.normpath(posixpath.join(folder, link)) for link in links]


def _page_of(source, config):
    language = "python" if source.endswith(".py") else "text"
    text = (ROOT / source).read_text(encoding="utf-8")
    content = f"# `{source}`\n\n````{language}\n{text}````\n"
    return File.generated(config, f"{source}.md", content=content, inclusion=InclusionLevel.NOT_IN_NAV)


def _mathml(match):
    return convert(html.unescape(match[2]), display="block" if match[1] == "div" else "inline")
