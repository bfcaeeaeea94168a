"""Charts, files and tables in an answer."""

import io
import re

from PIL import Image
from playwright.sync_api import expect

from tests.browser.site import PHONE
from tests.support.model import Script

CHARTS = """
```chart
bar: Issues by label
Label,Open,Closed
"bugs, old",12,3
<b>ideas</b>,,5.5
```

```chart
line: Orders a day
Day,Orders
Mon,3
Tue,-1
```

```chart
pie: Share
Depot,30
Harbour,10
```
"""
DRAWN = """(canvas) => {
    const { config, data } = Chart.getChart(canvas);
    return [config.type, data.labels, data.datasets.map((set) => set.data)];
}"""
LABEL_COLOUR = "() => Chart.getChart(document.querySelector('canvas')).options.scales.x.ticks.color"
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="120" height="40">'
    '<script>top.document.title = "ran"</script><rect width="60" height="40"/></svg>'
)


def drawn(chat, at=0):
    """What the chart with this number shows, once it is in view."""
    canvas = chat.page.locator(".chart canvas").nth(at)
    canvas.scroll_into_view_if_needed()
    expect(canvas).to_have_attribute("width", re.compile(r"\d"))
    return canvas.evaluate(DRAWN)


def test_charts_are_drawn_with_their_numbers_behind_them(chat, model):
    chat.says("Hello")
    assert not chat.page.evaluate("'Chart' in window")
    assert "```chart" in model.requests[0].texts("system")[0]
    model.will(Script(text=CHARTS, pause=0.01))
    chat.says("Chart them")

    assert drawn(chat, 2) == ["pie", ["Depot (75%)", "Harbour (25%)"], [[30, 10]]]
    assert drawn(chat, 1) == ["line", ["Mon", "Tue"], [[3, -1]]]
    assert drawn(chat) == ["bar", ["bugs, old", "<b>ideas</b>"], [[12, None], [3, 5.5]]]
    expect(chat.page.get_by_role("img", name="A bar chart of Issues by label")).to_be_visible()
    chat.page.get_by_text("Numbers", exact=True).first.click()
    expect(chat.answer.get_by_role("cell")).to_have_text(["12", "3", "", "5.5"])
    assert chat.serious_findings() == []


def test_a_chart_follows_the_theme_fits_a_phone_and_is_saved_as_a_picture(chat, model):
    chat.page.set_viewport_size(PHONE)
    model.will_say(CHARTS)
    chat.says("Chart them")
    drawn(chat)
    assert chat.page.locator("#scroller").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert chat.page.evaluate(LABEL_COLOUR) == "rgb(89, 99, 95)"
    chat.page.evaluate("document.documentElement.dataset.theme = 'dark'")
    assert chat.page.evaluate(LABEL_COLOUR) == "rgb(163, 173, 170)"

    with chat.page.expect_download() as download:
        chat.page.get_by_role("button", name="Save as picture").first.click()
    assert download.value.suggested_filename == "Issues by label.png"
    picture = Image.open(download.value.path()).convert("RGBA")
    commonest = [colour for _, colour in sorted(picture.getcolors(100_000), reverse=True)[:3]]
    assert picture.size == (1920, 1080)
    assert commonest == [(255, 255, 255, 255), (23, 128, 111, 255), (194, 97, 10, 255)]


def test_data_that_could_be_misread_is_shown_and_not_drawn(chat, model):
    reasons = {
        "bar\nMonth,Sales\nJan,1,200": "should have 2 cells",
        'bar\nMonth,Sales\nJan,"1,200"': "not a plain number",
        "line\nMonth,Sales\nJan,1e999": "not a plain number",
        "pie\nMonth,Sales\nJan,-1": "negative",
        "radar\nMonth,Sales\nJan,1": "first line",
        "bar\nfile_7": "no file_7",
    }
    blocks = "".join(f"```chart\n{block}\n```\n\n" for block in reasons)
    model.will(Script(text=f"{blocks}```chart\nbar\nMonth,Sales\nJan,12\n", ending="cut_off"))
    chat.says("Chart them")
    expect(chat.answer.locator("p.muted")).to_contain_text(list(reasons.values()))
    expect(chat.answer.locator("pre")).to_have_count(len(reasons) + 1)
    expect(chat.page.locator("canvas")).to_have_count(0)


def test_a_chart_is_not_drawn_again_while_the_text_after_it_arrives(chat):
    assert chat.page.evaluate(
        """async (pieces) => {
            const { Answer } = await import("/static/toolcrib/answer.js");
            const answer = new Answer();
            const charts = pieces.map((piece) => {
                answer.write(piece), answer.end();
                return answer.node.querySelector("[data-source]");
            });
            return charts[0] !== null && new Set(charts).size === 1;
        }""",
        ["```chart\nbar\nDay,Orders\nMon,3\n```", "\n\nAs", " you see,\n", "\nit rose.\n"],
    )


def test_an_answer_links_shows_and_charts_the_files_of_its_own_conversation(chat, model):
    Image.new("RGB", (64, 48), "red").save(photo := io.BytesIO(), "PNG")
    upload = {"name": "gate.png", "mimeType": "image/png", "buffer": photo.getvalue()}
    chat.page.locator("#picker").set_input_files(upload)
    code = f"save('days.csv', 'Day,Orders\\r\\nMon,3\\r\\n')\nsave('drawing.svg', {SVG!r})"
    model.will_call("run_code", code=code)
    text = "[The data](file_2) ![Gate](file_1) ![Drawing](file_3)\n\n```chart\nbar\nfile_2\n```"
    model.will_say(text)
    chat.says("Report")

    for _ in ("live", "stored"):
        assert drawn(chat) == ["bar", ["Mon"], [[3]]]
        expect(chat.page.get_by_alt_text("Gate")).to_have_js_property("naturalWidth", 64)
        expect(chat.page.get_by_alt_text("Drawing")).to_have_js_property("naturalWidth", 120)
        expect(chat.page).to_have_title("Report · Toolcrib")
        chat.page.reload()
    with chat.page.expect_download() as download:
        chat.page.get_by_role("link", name="The data").click()
    assert download.value.path().read_text().split() == ["Day,Orders", "Mon,3"]

    address = chat.page.get_by_role("link", name="The data").get_attribute("href")
    chat.page.get_by_role("link", name="New chat").click()
    model.will_say(f"[By address]({address}) ![By address]({address}) {text}")
    chat.says("Another report")
    expect(chat.answer).to_contain_text("has no file_2")
    expect(chat.answer.locator(".no-file")).to_have_count(3)
    expect(chat.answer.locator("a, img")).to_have_count(0)


def test_a_table_is_copied_for_a_spreadsheet_with_its_text_as_text(chat, model):
    model.will_say('|Id|Sum|Note|\n|-|-|-|\n|007|-1,200.50|=1+1|\n|3-4|12%|"<i>"|\n|-2+3|0|@A1|')
    chat.says("Tabulate")
    chat.button("Copy table").click()

    plain, html = chat.pastes()
    assert [line.split("\t") for line in plain.splitlines()] == [
        ["Id", "Sum", "Note"],
        ["007", "-1,200.50", "'=1+1"],
        ["3-4", "12%", '"""<i>"""'],
        ["'-2+3", "0", "'@A1"],
    ]
    assert re.findall("<td>([^<]*)", html) == ["-1,200.50", "12%", "0"]
    as_text = re.findall("<td [^>]*mso-number-format[^>]*>([^<]*)", html)
    assert as_text[:3] == ["007", "'=1+1", "3-4"] and "<i>" not in html
