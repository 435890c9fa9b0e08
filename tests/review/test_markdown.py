"""The Markdown form, rendered with GitHub's own parser."""

import html
import re

import pytest
from cmarkgfm import Options, github_flavored_markdown_to_html

from xpusdk.review.findings import Break, Observation, Review, grouped
from xpusdk.review.markdown import as_markdown

OWN_TAGS = {"h2", "h3", "p", "ul", "li", "code", "pre", "details", "summary"}


def rendered(markdown):
    return github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)


def review_of(*observations, **fields):
    return Review(grouped(("ubuntu", each) for each in observations), **{"gaps": (), **fields})


@pytest.mark.slow
@pytest.mark.parametrize("libraries", [1, 50, 5000])
def test_100000_symbols_fit_a_comment_with_the_verdict_first(libraries):
    symbols = tuple(b"_ZN5baidu3xpu3api12kernel%06dIfEEii" % n for n in range(100_000 // libraries))
    review = review_of(
        *(
            Observation("symbols-removed", f"lib库{n}.so", "changed", (), symbols)
            for n in range(libraries)
        )
    )
    markdown = as_markdown(review)
    assert len(markdown.encode()) < 65_536
    assert markdown.startswith(f"## SDK review: {libraries:,} breaking change")
    assert ("Cut to fit" if libraries == 5000 else "the rest is cut") in markdown
    page = rendered(markdown)
    assert page.count("<details>") == page.count("</details>") == (libraries < 5000) * libraries
    assert libraries == 5000 or "kernel000000&lt;float&gt;" in page


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x> </details> <!--",
        "``` `a` ````",
        "[a](http://example.com) @someone #1 **b** | $x$ \\",
        "~~~",
        "line\n\n# heading",
    ],
)
def test_vendor_text_stays_text(text):
    review = review_of(
        Observation("file-changed", text, text, (text, f" {text}")),
        gaps=(text,),
        against=text,
        breaks=(Break(text, (text,), (text.encode(),)),),
    )
    page = rendered(as_markdown(review))
    assert set(re.findall(r"</?(\w+)", page)) <= OWN_TAGS
    in_code = html.unescape("".join(re.findall(r"<code[^>]*>(.*?)</code>", page, re.S)))
    assert in_code.count(text.replace("\n", "\\n")) == 9
