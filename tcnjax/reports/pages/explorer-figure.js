// The cone as SVG. It carries its own colours and font, so a saved copy looks the same.

const COLOURS = {
  ink: "#1c2430",
  muted: "#5a6575",
  stripe: "#f5f7fa",
  unused: "#d3d9e1",
  reached: "#1763b0",
  hole: "#e8761a",
  beyond: "#8b95a3",
};
const WIDTH = 1060;
const PLOT = { left: 138, right: 984, top: 44 };
const PLOT_WIDTH = PLOT.right - PLOT.left;
const INPUT_BAND_HEIGHT = 18;
// Past these, dots would touch and a layer's lines would merge into a blot.
const MOST_DOTS = 130;
const MOST_LINES_BETWEEN_BANDS = 130;

const grouped = (number) => number.toLocaleString("en-US");
const rounded = (number) => Math.round(number * 100) / 100;

function tag(name, attributes, content = "") {
  const pairs = Object.entries(attributes).map(
    ([key, value]) => ` ${key}="${typeof value === "number" ? rounded(value) : value}"`,
  );
  return `<${name}${pairs.join("")}>${content}</${name}>`;
}

function label(x, y, text, anchor = "start", fill = COLOURS.muted) {
  return tag("text", { x, y: y + 4.5, fill, "text-anchor": anchor }, text);
}

// Where the last `shown` steps go: `x` takes a lag, and `y` a row, of which 0 is the input.
function layoutOf(shown, layerCount) {
  const cell = PLOT_WIDTH / shown;
  const gap = Math.min(Math.max(340 / layerCount, 17), 84);
  const dotted = shown <= MOST_DOTS;
  const y = (row) => PLOT.top + (layerCount - row) * gap + (row === 0 && !dotted ? 6 : 0);
  return {
    shown,
    cell,
    gap,
    dotted,
    radius: Math.min(cell * 0.36, gap * 0.22, 8),
    x: (lag) => PLOT.right - (lag + 0.5) * cell,
    y,
    bottom: y(0),
  };
}

function blockLabels({ dilations }, convolutions, { y, dotted }) {
  const width = dotted ? PLOT.right : PLOT.left - 12;
  return dilations.map((dilation, block) => {
    const [top, bottom] = [y((block + 1) * convolutions), y(block * convolutions)];
    const stripe = { x: 0, y: top, width, height: bottom - top, fill: COLOURS.stripe };
    const middle = (top + bottom) / 2;
    return (
      (block % 2 ? "" : tag("rect", stripe)) +
      label(6, middle, block + 1) +
      label(PLOT.left - 22, middle, grouped(dilation), "end", COLOURS.ink)
    );
  });
}

function rowCounts({ cone }, { y }) {
  return cone.map((mask, row) => label(WIDTH - 6, y(row), grouped(total(mask)), "end"));
}

// Shades what lies under each layer's taps, which shows the cone where lines would be too many.
function fans({ cone, layers }, kernel, { x, y, cell, shown }) {
  const corners = layers.flatMap((dilation, layer) => {
    const [top, bottom] = [y(layer + 1), y(layer)];
    return stretches(cone[layer + 1], 2 / cell).map(({ from, to }) => {
      const tapsInView = Math.min(kernel - 1, Math.floor((shown - 1 - from) / dilation));
      const oldest = Math.min(to - 1 + tapsInView * dilation, shown - 1);
      const right = x(from) + 0.5;
      return [right, top, x(to - 1) - 0.5, top, x(oldest) - 0.5, bottom, right, bottom];
    });
  });
  const d = corners.map((points) => `M${points.map(rounded).join(" ")}Z`).join("");
  return tag("path", { d, fill: COLOURS.reached, "fill-opacity": 0.14 });
}

function taps({ cone, layers }, kernel, { x, y, shown, dotted }) {
  return layers.map((dilation, layer) => {
    const outputs = lagsWhere(cone[layer + 1], 1);
    if (!dotted && outputs.length * kernel > MOST_LINES_BETWEEN_BANDS) return "";
    const lines = outputs.flatMap((lag) =>
      Array.from({ length: kernel }, (_, tap) => lag + tap * dilation)
        .filter((read) => read < shown)
        .map((read) => `M${[x(lag), y(layer + 1), x(read), y(layer)].map(rounded).join(" ")}`),
    );
    const weight = Math.min((12 / lines.length) ** 0.25, 1);
    return tag("path", {
      d: lines.join(""),
      fill: "none",
      stroke: COLOURS.reached,
      "stroke-width": 1.4 * weight,
      "stroke-opacity": 0.7 * weight,
    });
  });
}

function dots({ cone, field }, { x, y, shown, radius }) {
  const looks = {
    reached: { r: radius, fill: COLOURS.reached },
    unused: { r: radius * 0.6, fill: COLOURS.unused },
    beyond: { r: radius * 0.8, fill: COLOURS.beyond },
    // A ring, so that it survives printing in grey.
    hole: { r: radius * 0.8, fill: "white", stroke: COLOURS.hole, "stroke-width": radius * 0.45 },
  };
  return cone.flatMap((mask, row) =>
    Array.from({ length: shown }, (_, lag) => {
      const missed = row > 0 ? "unused" : lag < field ? "hole" : "beyond";
      const kind = mask[lag] ? "reached" : missed;
      return tag("circle", { class: kind, cx: x(lag), cy: y(row), ...looks[kind] });
    }),
  );
}

// Cuts a mask into bins about a pixel wide, and joins neighbours with the same share of flags.
function runsOfShares(mask, cell) {
  const bin = Math.ceil(1 / cell);
  const runs = [];
  for (let from = 0; from < mask.length; from += bin) {
    const flags = mask.subarray(from, from + bin);
    const [share, to] = [total(flags) / flags.length, from + flags.length];
    if (runs.at(-1)?.share === share) runs.at(-1).to = to;
    else runs.push({ from, to, share });
  }
  return runs;
}

function band(kind, { from, to }, cell, middle, height) {
  const width = Math.max((to - from) * cell, 1);
  const [x, y] = [PLOT.right - from * cell - width, middle - height / 2];
  return tag("rect", { class: kind, x, y, width, height, fill: COLOURS[kind] });
}

function hiddenBands({ cone }, { x, y, cell, shown, gap }) {
  return cone.slice(1).map((mask, layer) => {
    const [middle, needed] = [y(layer + 1), total(mask)];
    const rule = band("unused", { from: 0, to: shown }, cell, middle, 1);
    const seen = stretches(mask, 2.5 / cell);
    if (seen.length === needed && needed <= MOST_DOTS) {
      const r = Math.min(Math.max(5 - Math.log2(needed) / 2, 1.5), gap * 0.22);
      const dot = ({ from }) => tag("circle", { cx: x(from), cy: middle, r });
      return rule + tag("g", { fill: COLOURS.reached }, seen.map(dot).join(""));
    }
    const density = needed / seen.reduce((sum, { from, to }) => sum + to - from, 0);
    const marks = seen.map((stretch) => band("reached", stretch, cell, middle, 5));
    return rule + tag("g", { opacity: 0.45 + 0.55 * Math.sqrt(density) }, marks.join(""));
  });
}

function inputBand({ cone: [inputs] }, { bottom, cell, shown }) {
  const marks = runsOfShares(inputs, cell).flatMap((run) => {
    // Neither colour may round away: one hole among many steps is still worth seeing.
    const share = run.share % 1 ? Math.min(Math.max(run.share, 0.2), 0.8) : run.share;
    const [upper, lower] = [share * INPUT_BAND_HEIGHT, (1 - share) * INPUT_BAND_HEIGHT];
    return [
      upper ? band("reached", run, cell, bottom - lower / 2, upper) : "",
      lower ? band("hole", run, cell, bottom + upper / 2, lower) : "",
    ];
  });
  const beyond = { from: inputs.length, to: shown };
  if (beyond.from < shown) marks.unshift(band("beyond", beyond, cell, bottom, INPUT_BAND_HEIGHT));
  return tag("g", { "shape-rendering": "crispEdges" }, marks.join(""));
}

function timeAxis(length, { x, shown, bottom }) {
  const power = 10 ** Math.floor(Math.log10(Math.max(shown / 16, 1)));
  const most = length <= 100 ? 20 : 10;
  const spacing = [1, 2, 5, 10, 20].map((n) => n * power).find((n) => shown / n <= most);
  const steps = [length - 1];
  const first = Math.ceil((length - shown) / spacing) * spacing;
  for (let step = first; step < length - 1 - spacing * 0.6; step += spacing) steps.push(step);
  return steps.map((step) => {
    const at = x(length - 1 - step);
    const tick = tag("path", { d: `M${rounded(at)} ${bottom + 12}v4`, stroke: COLOURS.muted });
    return tick + label(at, bottom + 26, grouped(step), "middle");
  });
}

function fieldBracket({ field }, { cell, shown, bottom }) {
  const y = bottom + 48;
  const left = PLOT.right - Math.min(field, shown) * cell;
  const end = field > shown ? "m7 -4l-7 4l7 4" : "v-6";
  const d = `M${PLOT.right} ${y - 6}v6H${rounded(left)}${end}`;
  const middle = Math.min((left + PLOT.right) / 2, PLOT.right - 20);
  return (
    tag("path", { d, fill: "none", stroke: COLOURS.ink }) +
    label(middle, y + 13, `receptive field: ${grouped(field)}`, "middle", COLOURS.ink)
  );
}

function legend({ dotted }) {
  const entries = [
    ["reached", "reaches the last output", PLOT.left],
    ["hole", "hole in the field", PLOT.left + 200],
    ["beyond", "beyond the field", PLOT.left + 352],
  ];
  return entries.map(([kind, text, x]) => {
    const fill = COLOURS[kind];
    const ring = kind === "hole" ? { r: 4, fill: "white", stroke: fill, "stroke-width": 2 } : {};
    const mark = dotted
      ? tag("circle", { cx: x + 5, cy: 14, r: 5, fill, ...ring })
      : tag("rect", { x, y: 9, width: 10, height: 10, fill });
    return mark + label(x + 16, 14, text);
  });
}

// Draws the last `shown` steps, which must include every step in reach.
function coneFigure(settings, reach, shown) {
  const layout = layoutOf(shown, reach.layers.length);
  const height = layout.bottom + 74;
  const group = (id, ...parts) => tag("g", { id }, parts.flat().join(""));
  const parts = [
    tag("title", {}, `What the last output of ${modelLine(settings)} depends on`),
    tag("rect", { width: WIDTH, height, fill: "white" }),
    group("schedule", blockLabels(reach, settings.convolutions, layout)),
    layout.dotted ? "" : group("fans", fans(reach, settings.kernel, layout)),
    group("taps", taps(reach, settings.kernel, layout)),
    layout.dotted
      ? group("steps", dots(reach, layout))
      : group("steps", hiddenBands(reach, layout), inputBand(reach, layout)),
    group("counts", rowCounts(reach, layout)),
    group("axis", timeAxis(settings.length, layout), fieldBracket(reach, layout)),
    group("legend", legend(layout)),
    label(6, 14, "block"),
    label(PLOT.left - 22, 14, "dilation", "end", COLOURS.ink),
    label(WIDTH - 6, 14, "steps needed", "end"),
    label(6, layout.bottom + 26, "input step"),
  ];
  const attributes = {
    xmlns: "http://www.w3.org/2000/svg",
    viewBox: `0 0 ${WIDTH} ${Math.ceil(height)}`,
    role: "img",
    "font-family": "Helvetica, Arial, sans-serif",
    "font-size": 14,
  };
  return tag("svg", attributes, parts.join(""));
}
