// A click on a heading sorts its table; a second click reverses it. Empty cells stay last.
for (const heading of document.querySelectorAll("table.sortable th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const valueOf = (row) => row.cells[heading.cellIndex].dataset.value;
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [valueOf(first), valueOf(second)];
      if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
      return sign * (isNaN(a - b) ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    });
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    body.append(...rows);
  });
}
