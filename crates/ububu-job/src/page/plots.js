// Forest, caterpillar and pair plots.
const [FOREST_ROWS, CATERPILLARS, CATERPILLAR_ROWS] = [40, 12, 300];
const hasInterval = (row) => [row.low, row.median, row.high].every((text) => Number.isFinite(parseFloat(text)));
const numbers = (row) => ({ name: row.name, low: +row.low, median: +row.median, high: +row.high });

// The range that holds every interval, with a margin.
function extent(items) {
  const [low, high] = [Math.min(...items.map((item) => item.low)), Math.max(...items.map((item) => item.high))];
  const margin = (high - low) / 25 || Math.abs(low) / 25 || 1;
  return [low - margin, high + margin];
}

function forest(items) {
  const [from, to] = extent(items);
  const x = (value) => `${((100 * (value - from)) / (to - from)).toFixed(2)}%`;
  const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
  const track = ({ low, median, high }) => svg("svg", { height: 22, role: "img", "aria-label": range(low, high) },
    ...(from < 0 && to > 0 ? [line("zero", x(0), 0, x(0), 22)] : []),
    line("interval", x(low), 11, x(high), 11),
    svg("circle", { cx: x(median), cy: 11, r: 3.5 }));
  const axis = svg("svg", { height: 22 }, line("axis", 0, 1, "100%", 1), ...ticks(from, to).flatMap((value) => (
    [line("axis", x(value), 1, x(value), 5), svg("text", { x: x(value), y: 18 }, `${value}`)])));
  const cells = items.flatMap((item) => [html("span", { title: item.name }, item.name), track(item)]);
  return html("figure", { class: "forest" }, ...cells, html("span", {}), axis);
}

function caterpillar(name, all) {
  all.sort((a, b) => a.median - b.median);
  // Of very many, evenly spaced ranks show the shape as well.
  const count = Math.min(all.length, CATERPILLAR_ROWS);
  const items = Array.from({ length: count }, (_, index) => all[Math.round((index * (all.length - 1)) / (count - 1))]);
  const [from, to] = extent(items);
  const [left, right, base] = [44, 476, 180];
  const x = (index) => (left + ((right - left) * (index + 0.5)) / count).toFixed(1);
  const y = (value) => (base - ((base - TOP) * (value - from)) / (to - from)).toFixed(1);
  const bar = (item, index) => svg("path", { d: `M${x(index)} ${y(item.low)}V${y(item.high)}` },
    svg("title", {}, `${item.name}: ${item.median} (${range(item.low, item.high)})`));
  const width = Math.min(3, (0.6 * (right - left)) / count);
  const picture = svg("svg", { viewBox: `0 0 480 ${base + TOP}`, role: "img", "aria-label": name },
    svg("g", { class: "whiskers", "stroke-width": width }, ...items.map(bar)),
    svg("path", { class: "dots", "stroke-width": 1.2 * width + 1.5, d: items.map((item, index) => `M${x(index)} ${y(item.median)}h0`).join("") }),
    svg("path", { class: "axis", d: `M${left} ${TOP}V${base}` }),
    ...ticks(from, to).map((value) => svg("text", { class: "end", x: left - 5, y: +y(value) + 4 }, `${value}`)));
  if (from < 0 && to > 0) picture.append(svg("path", { class: "zero", d: `M${left} ${y(0)}H${right}` }));
  const caption = `${name}: ${count < all.length ? `${count} of ` : ""}${grouped(all.length)}, by median`;
  return html("figure", {}, html("figcaption", { title: caption }, caption), picture);
}

function showIntervals(matches) {
  const series = Map.groupBy(matches.filter(hasInterval), (row) => row.series);
  const isLong = (name) => name !== "" && series.get(name).length > 2;
  const [long, short] = [isLong, (name) => !isLong(name)].map((test) => [...series.keys()].filter(test));
  const loose = short.flatMap((name) => series.get(name));
  // An intercept is seldom on the others' scale.
  const items = loose.filter((row) => loose.length === 1 || row.name !== "Intercept").slice(0, FOREST_ROWS);
  byId("forest").replaceChildren(...(items.length ? [forest(items.map(numbers))] : []));
  byId("caterpillars").replaceChildren(
    ...long.slice(0, CATERPILLARS).map((name) => caterpillar(name, series.get(name).map(numbers))));
}

// The lower triangle: each quantity against each before it.
function pairPlot(columns) {
  const scaled = columns.map(({ values }) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return { low, high, places: values.map((value) => (4 + (92 * (value - low)) / (high - low || 1)).toFixed(1)) };
  });
  const label = (index) => html("span", { title: columns[index].name }, columns[index].name,
    html("small", {}, range(...[scaled[index].low, scaled[index].high].map((end) => Number(end.toPrecision(3))))));
  const cloud = (across, up) => svg("svg", { viewBox: "0 0 100 100", role: "img", "aria-label": `${columns[up].name} against ${columns[across].name}` },
    svg("path", { class: "dots", d: scaled[across].places.map((x, draw) => `M${x} ${(100 - scaled[up].places[draw]).toFixed(1)}h0`).join("") }));
  const others = [...columns.keys()].slice(0, -1);
  const cells = others.flatMap((above) => (
    [label(above + 1), ...others.map((across) => (across <= above ? cloud(across, above + 1) : html("i", {})))]));
  const grid = html("figure", { class: "pairs" }, ...cells, html("i", {}), ...others.map(label));
  grid.style.setProperty("--columns", others.length);
  return grid;
}
