// Keeps the controls, the numbers, the figure and the address in step.

const byId = (id) => document.getElementById(id);
// The base comes before the blocks, as it limits them.
const NUMBERS = ["kernel", "base", "blocks", "length"];
const LISTED_GAPS = 3;

const settings = { convolutions: Number(byId("convolutions").value) };
for (const name of NUMBERS) settings[name] = byId(name).valueAsNumber;

const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

// Takes the nearest allowed value for each change, and ignores whatever is not a number.
function change(changes) {
  for (const name of NUMBERS) {
    const box = byId(name);
    if (name === "blocks") box.max = mostBlocks(settings.base);
    const wanted = Number.isFinite(changes[name]) ? Math.round(changes[name]) : settings[name];
    settings[name] = Math.min(Math.max(wanted, Number(box.min)), Number(box.max));
  }
  if ([1, 2].includes(changes.convolutions)) settings.convolutions = changes.convolutions;
}

// Leaves alone the control in use, so as not to rewrite a number that is half typed.
function showControls(inUse) {
  for (const name of NUMBERS) {
    const [box, slider, value] = [byId(name), byId(`${name}-slider`), settings[name]];
    if (name !== "length") Object.assign(slider, { min: box.min, max: box.max });
    if (box !== inUse) box.value = value;
    if (slider !== inUse) slider.value = name === "length" ? Math.log2(value) : value;
  }
  byId("convolutions").value = settings.convolutions;
}

function describeHoles({ holes, stepsInHoles }) {
  if (holes.length === 0) return "The field has no holes.";
  const inField = `The field has ${counted(holes.length, "hole")}`;
  if (stepsInHoles.length === 0) return `${inField}, all before the start.`;
  const gaps = [];
  for (const step of stepsInHoles) {
    if (gaps.at(-1)?.last === step - 1) gaps.at(-1).last = step;
    else gaps.push({ first: step, last: step });
  }
  const named = gaps.map(({ first, last }) => (first === last ? first : `${first}–${last}`));
  const listed = (gaps.length > LISTED_GAPS ? "…, " : "") + named.slice(-LISTED_GAPS).join(", ");
  const early = holes.length > stepsInHoles.length ? ` ${inField}.` : "";
  return `${stepsInHoles.length === 1 ? "Step" : "Steps"} ${listed}.${early}`;
}

function describeBeyond({ stepsBeyond }) {
  if (stepsBeyond === 0) return "The field covers the sequence.";
  return stepsBeyond === 1 ? "Step 0." : `Steps 0–${stepsBeyond - 1}.`;
}

function describeFigure(shown) {
  const zoomed = shown < settings.length ? ` These are the last ${grouped(shown)} steps.` : "";
  const marks =
    shown <= MOST_DOTS
      ? "A line is a tap. Taps before the start read zeros and are left out."
      : "Paler bands are sparser. The input's band is split by its share of holes.";
  return `The bottom row is the input, and each row above it a convolution. ${marks}${zoomed}`;
}

function factsOf(reach) {
  const { kernel, convolutions, length } = settings;
  const sum = grouped(reach.dilations.reduce((a, b) => a + b));
  const formula = `1 + ${convolutions} × (${kernel} − 1) × ${sum}`;
  const reached = total(reach.cone[0]);
  const early = reach.field - length;
  const padding = early > 0 ? ` The field starts ${counted(early, "step")} before it.` : "";
  return {
    field: grouped(reach.field),
    "field-note": `${formula}, as the dilations sum to ${sum}.`,
    reached: grouped(reached),
    "reached-note": `Of a sequence of ${grouped(length)}.${padding}`,
    holes: grouped(reach.stepsInHoles.length),
    "holes-note": describeHoles(reach),
    beyond: grouped(reach.stepsBeyond),
    "beyond-note": describeBeyond(reach),
    dilations: reach.dilations.join(", "),
    code: `import tcnjax\nmodel = ${modelLine(settings)}`,
  };
}

function show(inUse) {
  showControls(inUse);
  const reach = reachOf(settings);
  for (const [id, text] of Object.entries(factsOf(reach))) byId(id).textContent = text;
  byId("holes").classList.toggle("some", reach.stepsInHoles.length > 0);

  const fieldAndMargin = Math.ceil(reach.field * 1.1) + 1;
  const shown = Math.min(settings.length, byId("zoom").checked ? fieldAndMargin : Infinity);
  byId("cone").innerHTML = coneFigure(settings, reach, shown);
  byId("caption").textContent = describeFigure(shown);
}

function onInput({ target }) {
  const name = target.id.replace("-slider", "");
  const value = parseFloat(target.value);
  change({ [name]: target.id === "length-slider" ? 2 ** value : value });
  show(target);
}

function writeAddress() {
  const zoom = byId("zoom").checked ? { zoom: 1 } : {};
  history.replaceState(null, "", `#${new URLSearchParams({ ...settings, ...zoom })}`);
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  change(Object.fromEntries([...given].map(([name, value]) => [name, parseFloat(value)])));
  byId("zoom").checked = given.get("zoom") === "1";
  show();
}

function saveFigure() {
  const link = document.createElement("a");
  link.href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(byId("cone").innerHTML)}`;
  link.download = "receptive-field.svg";
  link.click();
}

byId("controls").addEventListener("input", onInput);
byId("controls").addEventListener("change", ({ target }) => {
  // Once a number is entered, its box shows the value that was taken.
  if (target.type === "number") showControls();
});
byId("zoom").addEventListener("input", () => show());
byId("save").addEventListener("click", saveFigure);
document.addEventListener("change", writeAddress);
window.addEventListener("hashchange", readAddress);
readAddress();
