(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("curve-data").textContent);
  const picker = byId("species");

  function element(parent, tag, attributes, text = "") {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return parent.appendChild(node);
  }

  function drawCurve({ name, labels, categorical, sites }, { response, supported, percent }) {
    const figure = document.createElement("figure");
    const caption = figure.appendChild(document.createElement("figcaption"));
    caption.appendChild(document.createElement("b")).textContent = name;
    caption.append(percent === null ? "" : ` ${percent}%`);
    const svg = element(figure, "svg", { viewBox: "0 0 220 140", role: "img", "aria-label": name });
    const step = 196 / labels.length;
    const x = (i) => 20 + (i + 0.5) * step;
    const y = (value) => 120 - 112 * value;
    sites.forEach((share, i) => {
      const bar = { x: x(i - 0.45), y: y(share / 5), width: 0.9 * step, height: 22.4 * share };
      element(svg, "rect", { ...bar, fill: "#ddd" });
    });
    element(svg, "path", { d: "M20 8V120H216", fill: "none", stroke: "#777" });
    for (const tick of [0, 1]) element(svg, "text", { x: 8, y: y(tick) + 3 }, tick);
    const last = labels.length - 1;
    const roomy = categorical && labels.every((label) => 7.5 * label.length < step);
    for (const i of roomy ? labels.keys() : new Set([0, last >> 1, last])) {
      const anchor = roomy || (i > 0 && i < last) ? "middle" : i ? "end" : "start";
      element(svg, "text", { x: x(i), y: 134, "text-anchor": anchor }, labels[i].slice(0, 12));
    }
    response.forEach((value, i) => {
      if (value === null) return;
      const solid = supported[i] && (categorical || supported[i - 1]);
      const colour = solid ? "#0072b2" : "#b3d5e8";
      const from = Math.max(i - 1, 0);
      const line = { x1: x(from), y1: y(response[from]), x2: x(i), y2: y(value), stroke: colour };
      const mark = categorical
        ? element(svg, "circle", { cx: x(i), cy: y(value), r: 3.5, fill: colour })
        : element(svg, "line", { ...line, "stroke-width": 2.5, "stroke-linecap": "round" });
      element(mark, "title", {}, `${labels[i]}: ${value}`);
    });
    return figure;
  }

  function showCurves() {
    const pairs = data.species[picker.selectedIndex].map((curve, i) => [data.covariates[i], curve]);
    pairs.sort(([, a], [, b]) => b.percent - a.percent);
    byId("curves").replaceChildren(...pairs.map((pair) => drawCurve(...pair)));
  }
  picker.addEventListener("change", showCurves);
  showCurves();

  const table = byId("all-species");
  const rows = [...table.tBodies[0].rows];
  byId("search").addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase();
    for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  });
  table.tBodies[0].addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    picker.selectedIndex = Number(target.value);
    picker.dispatchEvent(new Event("change"));
    byId("explore").scrollIntoView();
  });
  table.tHead.addEventListener("click", ({ target }) => {
    const heading = target.closest("th");
    if (!heading) return;
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyed = rows.map((row) => {
      const text = row.cells[heading.cellIndex].textContent;
      return { row, text, number: parseFloat(text.replaceAll(",", "")) };
    });
    const compare = heading.matches(".number")
      ? (a, b) => isNaN(a.number) - isNaN(b.number) || sign * (a.number - b.number) || 0
      : (a, b) => sign * a.text.localeCompare(b.text);
    table.tBodies[0].replaceChildren();
    for (const { row } of keyed.sort(compare)) table.tBodies[0].append(row);
  });
})();
