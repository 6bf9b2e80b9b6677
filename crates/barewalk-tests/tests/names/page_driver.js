// Uses the page as a reader would, and leaves what it saw in an attribute.
"use strict";
{
  const all = (selector) => Array.from(document.querySelectorAll(selector));
  const counts = () =>
    all("tbody tr")
      .filter((row) => row.offsetHeight > 0)
      .map((row) => Number(row.cells[1].firstChild.textContent));
  const sort = (column) => {
    all("th button")[column].click();
    return counts();
  };
  const search = (text) => {
    all("#search")[0].value = text;
    all("#search")[0].dispatchEvent(new Event("input"));
    return counts();
  };
  const seen = {
    atFirst: counts(),
    lastVersions: all("tbody tr")[2].cells[3].textContent,
    byInstallations: sort(0),
    byCount: sort(1),
    byVersion: sort(3),
    byLast: sort(5),
    byLastAgain: sort(5),
    searched: search("ALPHA 2.10"),
    shown: all("#shown")[0].value,
    searchedInVain: search("gamma"),
    cleared: search(""),
    // The page's script and this one are the only two.
    foreignElements: all("img, script, [src], [href]").length - 2,
    charts: all("svg path").map((path) => path.getAttribute("d")),
    marked: all("mark").length,
    struck: "struck" in window,
    unreadable: all("#unreadable")[0].textContent.trim(),
  };
  document.body.dataset.seen = new TextEncoder().encode(JSON.stringify(seen));
}
