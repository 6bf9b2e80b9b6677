"use strict";
{
  const body = document.querySelector("tbody");
  const headings = Array.from(document.querySelectorAll("th[data-first]"));
  const search = document.getElementById("search");
  const rows = Array.from(body.rows, (row) => ({ row, text: row.textContent.toLowerCase() }));
  const collator = new Intl.Collator("en", { numeric: true });

  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { row, text } of rows) {
      row.hidden = !words.every((word) => text.includes(word));
    }
    const shown = rows.filter(({ row }) => !row.hidden).length;
    document.getElementById("shown").value = words.length ? `${shown} of ${rows.length} bugs` : "";
  });

  headings.forEach((heading, column) => {
    heading.addEventListener("click", () => {
      const reversed = { ascending: "descending", descending: "ascending" };
      const order = reversed[heading.getAttribute("aria-sort")] || heading.dataset.first;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", order);
      const sign = order === "ascending" ? 1 : -1;
      const key = ({ row }) => row.cells[column].dataset.key;
      rows.sort((one, other) => sign * collator.compare(key(one), key(other)));
      rows.forEach(({ row }) => body.append(row));
    });
  });
}
