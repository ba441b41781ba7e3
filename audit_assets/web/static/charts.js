// Draws each element that has a `data-chart`, as web/charts.py describes it, when it comes into view.

const DAY_MS = 86_400_000;
const FORMATS = {
  share: { tickformat: ".3~%" },
  usd: { tickformat: "$,.3~r", tickformatstops: [{ dtickrange: [0.01, 0.99], value: "$,.2f" }] },
  count: { tickformat: ".3~s" },
  seconds: { tickformat: ",.3~r", ticksuffix: " s" },
};
const MARK_COLORS = { incident: "--bad-fill", rewrite: "--bad-fill", release: "--soft" };

const plotly = new Promise((resolve, reject) => {
  const src = document.querySelector("meta[name=plotly]").content;
  document.head.append(element("script", { src, onload: () => resolve(window.Plotly), onerror: reject }));
});

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// Plotly reads a few tags in a label, links among them.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Times are on the lake's clock. Reading them as UTC keeps the browser's own zone out of it.
const millisecondsOf = (time) => Date.parse(`${time.replace(" ", "T")}${time.length > 10 ? "Z" : ""}`);
const timeOf = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 19);

function axisOf({ steps }) {
  if (!steps) return { at: (place) => place, middle: (place) => place, width: 1 };
  const width = steps.size_s * 1000;
  const at = (place) => timeOf(millisecondsOf(steps.start) + place * width);
  return { at, middle: (place) => at(place + 0.5), width };
}

// A step of a period that has no point is a gap in the line.
function withGaps(points) {
  return points.flatMap((point, index) =>
    index && point.place > points[index - 1].place + 1 ? [{ place: point.place - 1, value: null }, point] : [point]);
}

function seriesTrace(chart, series, axis) {
  const points = chart.steps && !chart.is_stacked ? withGaps(series.points) : series.points;
  const shade = color(`--series-${series.color}`);
  const look = chart.is_stacked
    ? { type: "bar", width: axis.width * 0.8, marker: { color: shade } }
    : { mode: series.is_joined ? "lines+markers" : "markers", cliponaxis: false, line: { color: shade, width: 1.5 }, marker: { size: 5 } };
  return {
    ...look,
    x: points.map((point) => axis.middle(point.place)),
    y: points.map((point) => point.value),
    customdata: points.map((point) => point.url),
    hovertext: points.map((point) => `${chart.names[point.place]}<br>${asText(`${series.name}: ${point.text}`)}`),
    hoverinfo: "text",
  };
}

function intervalTrace(points, axis) {
  return {
    type: "bar", width: axis.width, hoverinfo: "skip", opacity: 0.12, marker: { color: color("--blue") },
    x: points.map((point) => axis.middle(point.place)),
    base: points.map((point) => point.interval[0]),
    y: points.map((point) => point.interval[1] - point.interval[0]),
  };
}

function markTrace(marks, axis) {
  return {
    mode: "markers", yaxis: "y2", cliponaxis: false, hoverinfo: "text",
    marker: { symbol: "triangle-down", size: 9, color: marks.map((mark) => color(MARK_COLORS[mark.kind])) },
    x: marks.map((mark) => axis.at(mark.start)),
    y: marks.map(() => 1),
    customdata: marks.map((mark) => mark.url),
    hovertext: marks.map((mark) => asText(mark.text)),
  };
}

function markShape(mark, axis) {
  const shade = color(MARK_COLORS[mark.kind]);
  return {
    type: mark.end > mark.start ? "rect" : "line", layer: "below", opacity: mark.end > mark.start ? 0.3 : 0.6, fillcolor: shade,
    x0: axis.at(mark.start), x1: axis.at(mark.end), yref: "paper", y0: 0, y1: 1,
    line: { color: shade, width: 1, dash: mark.kind === "release" ? "dot" : "solid" },
  };
}

function layoutOf(chart, axis) {
  const { steps } = chart;
  const isDaily = axis.width >= DAY_MS;
  const days = isDaily && steps.count * axis.width < 300 * DAY_MS
    ? { tickformat: "%b %d", tick0: axis.middle(0), dtick: Math.ceil(steps.count / 5) * axis.width }
    : { nticks: 6 };
  return {
    margin: { l: 8, r: 14, t: 10, b: 8 }, showlegend: false, hovermode: "closest", dragmode: "zoom",
    barmode: chart.is_stacked ? "stack" : "overlay", paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: color("--soft") },
    hoverlabel: { bgcolor: color("--panel"), bordercolor: color("--grey"), font: { color: color("--ink") } },
    shapes: chart.marks.map((mark) => markShape(mark, axis)),
    xaxis: {
      automargin: true, ticklabelstandoff: 6, showgrid: false, zeroline: false, tickangle: 0,
      ...(steps ? { type: "date", range: [axis.at(0), axis.at(steps.count)], ...days } : { tickprefix: "#", tickformat: "d", nticks: 6 }),
    },
    yaxis: {
      automargin: true, ticklabelstandoff: 4, fixedrange: true, nticks: 5, gridcolor: color("--rule"), zerolinecolor: color("--rule"),
      ...FORMATS[chart.unit], ...(chart.limits ? { range: chart.limits } : { rangemode: "tozero" }),
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
}

// A drag over days narrows the whole page to them. Over hours or steps it only zooms the chart.
function narrowTo(steps, change) {
  const [from, to] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  if (!steps || steps.size_s * 1000 < DAY_MS || !from || !to) return;
  const days = [from, to].map((time) => [steps.start.slice(0, 10), time.slice(0, 10), steps.last_day].sort()[1]);
  const url = new URL(location);
  url.searchParams.set("since", days[0]);
  url.searchParams.set("until", days[1]);
  location.assign(url);
}

// The replay takes this event, to show a step with no page load.
function follow(url) {
  if (url && document.dispatchEvent(new CustomEvent("follow", { detail: url, cancelable: true }))) location.assign(url);
}

async function draw(plot, chart) {
  const Plotly = await plotly;
  const [canvas, axis] = [plot.querySelector(".canvas"), axisOf(chart)];
  const traces = chart.series.map((series) => seriesTrace(chart, series, axis));
  const ranged = chart.series[0].points.filter((point) => point.interval);
  if (ranged.length) traces.push(intervalTrace(ranged, axis));
  if (chart.marks.length) traces.push(markTrace(chart.marks, axis));
  const config = { displayModeBar: false, responsive: true, showTips: false, showAxisDragHandles: false };
  await Plotly.newPlot(canvas, traces, layoutOf(chart, axis), config);
  canvas.on("plotly_click", ({ points }) => follow(points[0].customdata));
  canvas.on("plotly_relayout", (change) => narrowTo(chart.steps, change));
  for (const button of plot.querySelectorAll("[data-series]")) {
    button.addEventListener("click", () => {
      const visible = button.getAttribute("aria-pressed") === "false";
      button.setAttribute("aria-pressed", visible);
      Plotly.restyle(canvas, { visible }, [Number(button.dataset.series)]);
    });
  }
  plot.classList.add("drawn");
}

// The same points and links, for the keyboard and for screen readers.
function listValues(details, chart) {
  const linked = (text, href) => (href ? element("a", { href }, text) : text);
  const points = chart.series.flatMap((series) => series.points.map((point) => ({ ...point, series: series.name })));
  const rows = points.sort((one, other) => one.place - other.place).flatMap((point) => [
    element("dt", {}, `${chart.names[point.place]} `, element("small", {}, point.series)),
    element("dd", {}, linked(point.text, point.url)),
  ]);
  const marks = chart.marks.map((mark) => element("p", {}, linked(mark.text, mark.url)));
  details.append(element("div", {}, ...marks, element("dl", {}, ...rows)));
}

for (const plot of document.querySelectorAll("[data-chart]")) {
  const chart = JSON.parse(plot.dataset.chart);
  const details = plot.querySelector(".values");
  details.hidden = false;
  details.addEventListener("toggle", () => listValues(details, chart), { once: true });
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    draw(plot, chart);
  }, { rootMargin: "400px" });
  watcher.observe(plot);
}
