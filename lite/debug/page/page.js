"use strict";
// Text from the model reaches the page only through `append`, as a text node. Nothing here parses markup.

const byId = (id) => document.getElementById(id);
const model = JSON.parse(byId("data").textContent);
const { nodes, drawing, timeline } = model;
const steps = timeline ? timeline.steps : [];
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const totalMs = sum(steps.map((step) => step.ms));
let chosen = null;
let zoom = 1;

function filled(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const svg = (tag, ...rest) => filled(document.createElementNS(byId("graph").namespaceURI, tag), ...rest);

function sizeText(bytes) {
  const [unit, scale] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, least]) => bytes >= least) || [];
  return unit ? `${(bytes / scale).toFixed(1)} ${unit}` : `${Math.round(bytes)} B`;
}
const msText = (ms) => ms.toFixed(ms >= 100 ? 0 : ms >= 1 ? 2 : 3);
const shareText = (ms) => `${((100 * ms) / (totalMs || 1)).toFixed(1)}%`;
const tail = (text, room) => (text.length > room ? `\u2026${text.slice(1 - room)}` : text);

// Times

/** Gives each step's time to one box: of the nodes that it works for, the one most likely to be the work. */
function shareOutSteps() {
  const named = new Map();
  for (const node of nodes) {
    Object.assign(node, { steps: [], children: [], marks: [], fusedInto: null });
    for (const parent of node.parents) nodes[parent].children.push(node);
    const other = named.get(node.name);
    if (node.kind === "node" && (!other || node.weights.length > other.weights.length)) named.set(node.name, node);
  }
  const isProduct = (node) => ["conv", "conv_transpose", "matmul"].includes(node.op);
  for (const step of steps) {
    const sources = step.sources.map((name) => named.get(name)).filter(Boolean);
    step.node = (step.flops && sources.find(isProduct)) || sources[0];
    step.node?.steps.push(step);
    for (const node of sources) if (node !== step.node) node.fusedInto = step.node;
  }
  for (const node of nodes) node.ms = sum(node.steps.map((step) => step.ms));
  return named;
}
const named = shareOutSteps();
const slowestMs = largest(nodes.map((node) => node.ms)) || 1;

// Choosing

function choose(node, { reveal = true } = {}) {
  for (const mark of document.querySelectorAll(".chosen")) mark.classList.remove("chosen");
  chosen = node;
  showDetails();
  markEdges();
  history.replaceState(null, "", node ? `#${nodes.indexOf(node)}` : "#");
  if (!node) return;
  for (const mark of [node.box, node.row, ...node.marks]) mark?.classList.add("chosen");
  node.row?.scrollIntoView({ block: "nearest" });
  if (reveal) centreOn(node.x, node.y);
}

function chooses(element, node, options) {
  if (node) element.addEventListener("click", () => choose(node, options));
  return element;
}

function showDetails() {
  const links = (others) => others.map((node) => chooses(html("button", {}, node.name), node));
  const pairs = (list) => list.map(([name, text]) => html("span", {}, html("span", { class: "faint" }, name), " ", text));
  const ends = (kind) => pairs(nodes.filter((node) => node.kind === kind).flatMap((node) => node.outputs));
  const rate = (step) => (step.flops && step.ms ? `, ${(step.flops / step.ms / 1e6).toFixed(1)} GFLOP/s` : "");
  const rows = chosen
    ? {
        Op: [chosen.ops.length > 1 ? chosen.ops.join(", ") : chosen.op],
        Time: chosen.steps.length ? [`${msText(chosen.ms)} ms, ${shareText(chosen.ms)} of a run`] : [],
        Kernels: chosen.steps.map((step) => `${step.kernel}: ${msText(step.ms)} ms${rate(step)}`),
        "Fused into": links(chosen.fusedInto && !chosen.steps.length ? [chosen.fusedInto] : []),
        "Also does": links(nodes.filter((node) => node.fusedInto === chosen && !node.steps.length)),
        Gives: pairs(chosen.outputs),
        Weights: pairs(chosen.weights),
        Reads: links(chosen.parents.map((index) => nodes[index])),
        "Read by": links(chosen.children),
        Attributes: pairs(chosen.attributes),
      }
    : {
        Inputs: ends("input"),
        Outputs: ends("output"),
        "Timed at": pairs((timeline?.shapes || []).map(([name, shape]) => [name, `[${shape.join(", ")}]`])),
        "By kernel": pairs(timeByKernel().map(([kernel, ms]) => [kernel, `${msText(ms)} ms, ${shareText(ms)}`])),
        Metadata: pairs(model.metadata),
      };
  const list = html("dl");
  for (const [label, values] of Object.entries(rows)) {
    if (values.length) list.append(html("dt", {}, label), ...values.map((value) => html("dd", {}, value)));
  }
  byId("details").replaceChildren(html("h2", {}, chosen ? chosen.name : "The model"), list);
}

function timeByKernel() {
  const times = new Map();
  for (const { kernel, ms } of steps) times.set(kernel, (times.get(kernel) || 0) + ms);
  return [...times].sort((a, b) => b[1] - a[1]);
}

// The graph

function curve(points) {
  const bends = points.slice(1).map(([x, y], index) => {
    const [lastX, lastY] = points[index];
    return `C${lastX},${(lastY + y) / 2} ${x},${(lastY + y) / 2} ${x},${y}`;
  });
  return `M${points[0]}${bends.join("")}`;
}
const arrow = (points, { x, y }) => `${curve([...points, [x, y]])}M${x - 3},${y - 5}l3,5l3,-5`;

function markEdges() {
  const edges = model.edges.filter(([from, to]) => nodes[from] === chosen || nodes[to] === chosen);
  const ways = edges.map(([from, to, start]) =>
    arrow([...model.lanes[from].filter(([, y]) => y < start[1]), start], nodes[to]),
  );
  byId("chosen-edges").setAttribute("d", ways.join(""));
}

function drawGraph() {
  const graph = byId("graph");
  const { boxWidth: width, boxHeight: height } = drawing;
  graph.setAttribute("viewBox", `0 0 ${drawing.width} ${drawing.height}`);
  for (const lane of model.lanes) if (lane.length > 1) graph.append(svg("path", { class: "lane", d: curve(lane) }));
  for (const [, to, start] of model.edges) graph.append(svg("path", { class: "edge", d: arrow([start], nodes[to]) }));
  graph.append(svg("path", { id: "chosen-edges" }));
  for (const node of nodes) {
    const isFused = node.fusedInto && !node.steps.length;
    const type = node.outputs[0][1];
    const time = node.steps.length ? `${msText(node.ms)} ms` : isFused ? "fused" : "";
    node.box = svg(
      "g",
      { class: `node ${node.kind}${isFused ? " fused" : ""}`, transform: `translate(${node.x - width / 2},${node.y})` },
      svg("title", {}, `${node.name}\n${type}`),
      svg("rect", { class: "frame", width, height, rx: 6 }),
      svg("rect", { class: "heat", width, height, rx: 6, opacity: (0.75 * node.ms) / slowestMs }),
      svg("text", { class: "op", x: 8, y: 17 }, tail(node.op, 17)),
      svg("text", { class: "right", x: width - 8, y: 17 }, node.kind === "node" ? time : tail(type.replace(/^\S+ /, ""), 22)),
      svg("text", { class: "name", x: 8, y: 33 }, tail(node.name, 30)),
    );
    graph.append(chooses(node.box, node, { reveal: false }));
  }
}

function centreOn(x, y) {
  const scroller = byId("scroller");
  scroller.scrollTo(x * zoom - scroller.clientWidth / 2, y * zoom - scroller.clientHeight / 2);
}

function zoomTo(wanted) {
  const scroller = byId("scroller");
  const x = (scroller.scrollLeft + scroller.clientWidth / 2) / zoom;
  const y = (scroller.scrollTop + scroller.clientHeight / 2) / zoom;
  const fitted = drawing.width * zoom <= scroller.clientWidth;
  zoom = Math.min(Math.max(wanted, 0.02), 3);
  filled(byId("graph"), { width: drawing.width * zoom, height: drawing.height * zoom });
  centreOn(fitted ? drawing.width / 2 : x, y);
}

function steerGraph() {
  const scroller = byId("scroller");
  const fitting = () => Math.min((scroller.clientWidth - 20) / drawing.width, 1);
  byId("zoom-in").onclick = () => zoomTo(zoom * 1.4);
  byId("zoom-out").onclick = () => zoomTo(zoom / 1.4);
  byId("zoom-fit").onclick = () => zoomTo(fitting());
  scroller.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomTo(zoom * (event.deltaY < 0 ? 1.15 : 1 / 1.15));
  };
  scroller.onmousemove = (event) => event.buttons === 1 && scroller.scrollBy(-event.movementX, -event.movementY);
  zoomTo(Math.max(fitting(), 0.7));
  if (nodes.length) centreOn(nodes.reduce((a, b) => (b.y < a.y ? b : a)).x, 0);
}

// The list

function fillList() {
  for (const node of nodes) {
    const share = html("td", { class: "share" }, node.steps.length ? shareText(node.ms) : "");
    share.style.setProperty("--share", `${(100 * node.ms) / slowestMs}%`);
    const time = node.steps.length ? msText(node.ms) : node.fusedInto ? "fused" : "";
    const cells = [html("td", { title: node.name }, html("bdi", {}, node.name)), html("td", {}, node.op), html("td", {}, time), share];
    node.row = chooses(html("tr", { tabindex: 0 }, ...cells), node);
    node.row.onkeydown = (event) => event.key === "Enter" && choose(node);
  }
  byId("search").oninput = byId("order").onchange = filterList;
  byId("search").onkeydown = (event) => event.key === "Enter" && byId("list").firstChild?.click();
  filterList();
}

function filterList() {
  const wanted = byId("search").value.toLowerCase();
  const rows = document.createDocumentFragment();
  for (const node of byId("order").value === "time" ? [...nodes].sort((a, b) => b.ms - a.ms) : nodes) {
    const matches = [node.name, ...node.ops, ...node.outputs.map(([name]) => name)].some((text) =>
      text.toLowerCase().includes(wanted),
    );
    node.box.classList.toggle("unmatched", !matches);
    if (matches) rows.append(node.row);
  }
  byId("list").replaceChildren(rows);
}

// The arena

function drawArena() {
  const chart = byId("arena");
  const { width, height } = chart.getBoundingClientRect();
  const [left, right, top, bottom, strip] = [70, width - 30, 8, height - 52, 24];
  const byTime = byId("axis").value === "ms";
  const starts = [0];
  for (const step of steps) starts.push(starts.at(-1) + (byTime ? step.ms : 1));
  const x = (step) => left + ((right - left) * starts[step]) / (starts.at(-1) || 1);
  const y = (bytes) => bottom - ((bottom - top) * bytes) / (timeline.arena || 1);
  chart.replaceChildren();
  for (const node of nodes) node.marks = [];

  for (const part of [0, 0.25, 0.5, 0.75, 1]) {
    const [level, at] = [y(part * timeline.arena), part * starts.at(-1)];
    const label = byTime ? `${msText(at)} ms` : `${Math.round(at)}`;
    chart.append(
      svg("line", { class: "grid", x1: left, x2: right, y1: level, y2: level }),
      svg("text", { class: "right", x: left - 6, y: level + 4 }, sizeText(part * timeline.arena)),
      svg("text", { class: "middle", x: left + part * (right - left), y: height - 6 }, label),
    );
  }
  function addBar(kind, node, tip, first, end, upper, lower) {
    const size = { width: Math.max(x(end) - x(first) - 0.5, 0.6), height: Math.max(lower - upper, 0.8) };
    const classes = node && node === chosen ? `${kind} chosen` : kind;
    const bar = svg("rect", { class: classes, x: x(first), y: upper, ...size }, svg("title", {}, tip));
    node?.marks.push(bar);
    chart.append(chooses(bar, node));
  }
  const changes = new Array(steps.length + 1).fill(0);
  for (const { node, offset, size, first, end } of timeline.blocks) {
    changes[first] += size;
    changes[end] -= size;
    const tip = `${node}\n${sizeText(size)} at offset ${offset.toLocaleString("en")}`;
    addBar("block", steps[first].node || named.get(node), tip, first, end, y(offset + size), y(offset));
  }
  let live = 0;
  const levels = steps.map((_, index) => `V${y((live += changes[index]))}H${x(index + 1)}`);
  chart.append(svg("path", { class: "live", d: `M${left},${bottom}${levels.join("")}` }));

  const [base, longest] = [bottom + 6 + strip, largest(steps.map((step) => step.ms)) || 1];
  chart.append(svg("text", { class: "right", x: left - 6, y: base - 2 }, "step time"));
  steps.forEach((step, index) => {
    const tip = `${step.sources[0]}\n${step.kernel}: ${msText(step.ms)} ms`;
    addBar("step", step.node, tip, index, index + 1, base - (strip * step.ms) / longest, base);
  });
}

// The page

function showFacts() {
  document.title = byId("title").textContent = model.title;
  byId("note").textContent = model.note;
  const facts = {
    Nodes: nodes.filter((node) => node.kind === "node").length.toLocaleString("en"),
    Weights: sizeText(model.weightBytes),
    ...(timeline && {
      Steps: steps.length.toLocaleString("en"),
      [`A run (medians of ${timeline.runs})`]: `${msText(totalMs)} ms`,
      Arena: sizeText(timeline.arena),
      "Packed weights": sizeText(timeline.packed),
      Threads: `${timeline.threads}, ${timeline.isa}`,
    }),
  };
  for (const [name, value] of Object.entries(facts)) {
    byId("facts").append(html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  }
}

byId("arena-pane").hidden = !timeline;
showFacts();
drawGraph();
fillList();
steerGraph();
if (timeline) {
  window.onresize = byId("axis").onchange = drawArena;
  drawArena();
}
document.onkeydown = (event) => event.key === "Escape" && choose(null);
choose(/^#\d+$/.test(location.hash) ? nodes[location.hash.slice(1)] : null);
