"use strict";
// Text from the trace only ever goes into textContent or onto a canvas.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const LABELS = 170, ROW = 17, TICKS = 8, PAD = 7, FONT = "11px system-ui, sans-serif";
const length = Math.max(data.length, 1);
let view = [0, length], focus = 0;

function add(parent, tag, text, className) {
  const node = parent.appendChild(document.createElement(tag));
  if (text !== undefined) node.textContent = text;
  if (className) node.className = className;
  return node;
}
const count = (n) => n.toLocaleString("en-US");
const unitOf = (ns) => [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => Math.abs(ns) >= size) || [1, "ns"];
function duration(ns) {
  const [size, unit] = unitOf(ns), n = ns / size;
  return `${n.toFixed(size === 1 || n >= 100 ? 0 : n >= 10 ? 1 : 2)} ${unit}`;
}
function absolute(ns) {
  const time = BigInt(data.origin) + BigInt(Math.round(ns)), size = time < 0n ? -time : time;
  return `${time < 0n ? "-" : ""}${size / 1000000000n}.${String(size % 1000000000n).padStart(9, "0")}`;
}
const isDark = () => (document.documentElement.style.colorScheme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
const color = (name) => `oklch(${isDark() ? "0.52 0.095" : "0.82 0.095"} ${(250 + name * 137.5) % 360})`;
const inkOf = (id) => getComputedStyle($(id)).color;

function prepare(canvas, height) {
  const width = canvas.clientWidth, ratio = devicePixelRatio, pen = canvas.getContext("2d");
  Object.assign(canvas, { width: width * ratio, height: height * ratio }).style.height = `${height}px`;
  pen.scale(ratio, ratio);
  return [Object.assign(pen, { font: FONT, textBaseline: "middle" }), width];
}
function write(pen, text, x, y, room) {
  if (room < 22) return;
  const width = pen.measureText(text).width;
  pen.fillText(width <= room ? text : `${text.slice(0, Math.max(1, Math.floor(text.length * room / width) - 2))}…`, x, y);
}
function tip(event, text) {
  const box = Object.assign($("tip"), { hidden: !text, textContent: text || "" });
  box.style.left = `${Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 8)}px`;
  box.style.top = `${Math.min(event.clientY + 14, innerHeight - box.offsetHeight - 8)}px`;
}

function showSummary() {
  document.title = `${data.title} · trace report`;
  $("title").textContent = data.title;
  $("about").textContent = `${data.formats.join(", ")} · ${count(data.streams)} stream${data.streams === 1 ? "" : "s"} · starts at ${data.start} s`;
  const [events, packets, gaps] = data.lost;
  for (const [name, value, tone] of [
    ["Events", count(data.events)], ["Duration", duration(data.length)], ["Spans", count(data.spans)], ["Unmatched halves", count(data.unmatched)],
    [packets ? "Lost events / packets" : "Lost events", count(events) + (packets ? ` / ${count(packets)}` : ""), events + packets && "Loss"],
    ["Damaged places", count(gaps), gaps && "Damage"],
  ]) {
    const card = add($("summary"), "div");
    add(card, "dt", name);
    add(card, "dd", value, tone);
  }
  if (!(events + packets + gaps)) add($("notes"), "p", "None: every event that the tracer wrote was read.", "sound");
  for (const note of data.notes) add(add($("notes"), "p", note.text[0], note.kind), "span", note.text.slice(1).join(""));
  for (const [name, events] of data.top) {
    add($("top"), "span", name);
    add($("top"), "b", count(events));
    add($("top"), "i").style.width = `${100 * events / data.top[0][1]}%`;
  }
  for (const text of data.merged.length ? data.merged : ["Nothing: every span is drawn as it is."]) add($("merged"), "li", text);
  $("stacks").hidden = $("spans").hidden = !data.spans;
  $("time").hidden = !data.rate.length;
}

// Each row of the timeline gets its place, and its pieces their starts.
const rows = [];
let height = 0;
for (const track of data.tracks) {
  track.top = height;
  height += PAD / 2;
  track.rows.forEach((flat, depth) => {
    if (!flat.length) return;
    const row = { track, top: height, height: depth ? ROW : TICKS, pieces: [] };
    for (let at = 0, start = 0; at < flat.length; at += 4) row.pieces.push([start += flat[at], flat[at + 1], flat[at + 2], flat[at + 3]]);
    rows.push(row);
    height += row.height;
  });
  height = Math.max(height + PAD / 2, track.top + ROW + PAD);
}
const plotWidth = () => Math.max($("timeline").clientWidth - LABELS, 1);
const toX = (ns, [from, to] = view) => LABELS + (ns - from) / (to - from) * plotWidth();
const toTime = (x, [from, to] = view) => from + (x - LABELS) / plotWidth() * (to - from);

function drawRate() {
  const [pen] = prepare($("rate"), 64), whole = [0, length], most = Math.max(1, ...data.rate.map(([, events]) => events));
  pen.fillStyle = inkOf("rate");
  for (const [start, events] of data.rate) {
    const x = Math.max(toX(start, whole), LABELS), tall = events ? Math.max(1, 58 * events / most) : 0;
    pen.globalAlpha = start + data.interval > view[0] && start <= view[1] ? 0.9 : 0.25;
    pen.fillRect(x, 62 - tall, Math.max(toX(Math.min(start + data.interval, length), whole) - x, 1), tall);
  }
  pen.globalAlpha = 0.14;
  if (view[1] - view[0] < length) pen.fillRect(toX(view[0], whole), 0, Math.max(toX(view[1], whole) - toX(view[0], whole), 2), 64);
  Object.assign(pen, { globalAlpha: 1, fillStyle: inkOf("about") }).fillText("events a second", 0, 24);
  pen.fillText(`up to ${Intl.NumberFormat("en-US", { notation: "compact" }).format(most * 1e9 / data.interval)}`, 0, 40);
}

function drawTimeline() {
  const shown = Math.min(height, 460), scroll = $("scroller").scrollTop, ink = inkOf("title");
  $("filler").style.height = `${height - shown}px`;
  const [pen, width] = prepare($("timeline"), shown), [axis] = prepare($("axis"), 24);
  const rough = (view[1] - view[0]) / (plotWidth() / 110), power = 10 ** Math.floor(Math.log10(Math.max(rough, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough), [size, unit] = unitOf(view[1]);
  Object.assign(axis, { fillStyle: inkOf("about") }).fillText("from the start", 0, 14);
  pen.fillStyle = "#8883";
  for (let tick = Math.ceil(view[0] / step) * step; tick <= view[1]; tick += step) {
    write(axis, `${(tick / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)))} ${unit}`, toX(tick) + 3, 14, (width - toX(tick) > 50) * 200);
    pen.fillRect(Math.round(toX(tick)), 0, 1, shown);
  }
  for (const track of data.tracks) {
    Object.assign(pen, { fillStyle: "#8884" }).fillRect(0, track.top - scroll, width, 1);
    write(Object.assign(pen, { fillStyle: ink }), track.name, 0, track.top - scroll + 13, LABELS - 8);
  }
  const colors = data.names.map((_, name) => color(name));
  for (const row of rows.filter((row) => row.top + ROW > scroll && row.top < scroll + shown)) {
    let drawn = -1;
    for (const [start, lasts, name, merged] of row.pieces) {
      if (start + lasts < view[0] || start > view[1]) continue;
      const x = Math.max(toX(start), LABELS), wide = Math.max(Math.min(toX(start + lasts), width) - x, 1), y = row.top - scroll;
      if (wide === 1 && Math.floor(x) === drawn) continue;
      drawn = Math.floor(x);
      Object.assign(pen, { fillStyle: colors[name], globalAlpha: merged > 1 && wide > 6 ? 0.55 : 1 }).fillRect(x, y, wide - (wide > 4), row.height - 1);
      if (row.height === ROW) write(Object.assign(pen, { fillStyle: ink, globalAlpha: 1 }), (merged > 1 ? `${count(merged)}× ` : "") + data.names[name], x + 3, y + 8.5, wide - 6);
    }
  }
  Object.assign(pen, { fillStyle: "#e5484d", globalAlpha: 0.8 });
  for (const { at } of data.notes) if (at !== null && at >= view[0]) pen.fillRect(toX(at), 0, 1.5, shown);
  $("range").textContent = `${duration(view[1] - view[0])} shown`;
}

function setView(from, to) {
  const span = Math.min(Math.max(to - from, Math.min(20, length)), length), start = Math.min(Math.max(from, 0), length - span);
  view = [start, start + span];
  drawRate();
  drawTimeline();
}
const zoom = (factor, at = (view[0] + view[1]) / 2) => setView(at - (at - view[0]) * factor, at + (view[1] - at) * factor);
const pan = (ns) => setView(view[0] + ns, view[1] + ns);

function describe(event) {
  const y = event.offsetY + $("scroller").scrollTop, row = rows.find((row) => y >= row.top && y < row.top + row.height);
  if (event.offsetX < LABELS) return data.tracks.findLast((track) => track.top <= y)?.label;
  const [from, to] = [toTime(event.offsetX - 2), toTime(event.offsetX + 2)];
  const piece = row?.pieces.findLast(([start, lasts]) => start <= to && start + lasts >= from);
  if (!piece) return "";
  const what = piece[3] > 1 ? `${count(piece[3])} merged, over ${duration(piece[1])}` : row.height === ROW ? duration(piece[1]) : "a moment";
  return `${data.names[piece[2]]}\n${what}\nat ${absolute(piece[0])}\n${row.track.label}`;
}

function listen() {
  const timeline = $("timeline"), rate = $("rate");
  let anchor = 0;
  for (const canvas of [timeline, rate]) canvas.onpointerdown = (event) => { anchor = event.offsetX; canvas.setPointerCapture(event.pointerId); };
  timeline.onpointermove = (event) => {
    tip(event, event.buttons ? "" : describe(event));
    if (event.buttons) pan(toTime(anchor) - toTime(anchor = event.offsetX));
  };
  rate.onpointermove = (event) => {
    if (event.buttons) setView(...[anchor, event.offsetX].sort((a, b) => a - b).map((x) => toTime(x, [0, length])));
  };
  timeline.addEventListener("wheel", (event) => {
    if (height > 460 && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(Math.max(-200, Math.min(200, event.deltaY)) / 300), toTime(event.offsetX));
  }, { passive: false });
  timeline.ondblclick = (event) => zoom(0.25, toTime(event.offsetX));
  timeline.onkeydown = ({ key }) => ({ "+": () => zoom(0.5), "-": () => zoom(2), ArrowLeft: () => pan((view[0] - view[1]) / 5), ArrowRight: () => pan((view[1] - view[0]) / 5) })[key]?.();
  timeline.onpointerleave = $("flame").onpointerleave = (event) => tip(event, "");
  $("scroller").onscroll = drawTimeline;
  $("zoom-in").onclick = () => zoom(0.5);
  $("zoom-out").onclick = () => zoom(2);
  $("zoom-reset").onclick = () => setView(0, length);
  $("flame").onpointermove = (event) => {
    const frame = frameAt(event);
    tip(event, frame && `${data.names[frame.name]}\n${duration(frame.total)}, ${(100 * frame.total / frames[0].total).toFixed(1)}% of all`);
  };
  $("flame").onclick = (event) => { focus = Math.max(frames.indexOf(frameAt(event)), 0); drawFlame(); };
  $("filter").oninput = showTable;
  $("theme").onclick = () => { document.documentElement.style.colorScheme = isDark() ? "light" : "dark"; draw(); };
  matchMedia("(prefers-color-scheme: dark)").onchange = onresize = draw;
}

// Frames come in pre-order, so each starts where its elder sibling ends.
const edges = [0];
const frames = data.flame.map(([depth, name, total]) => {
  const start = edges[depth + 1] = edges[depth];
  edges[depth] += total;
  return { depth, name, total, start };
});
const isInView = (frame) => frame.total * 3000 >= frames[focus].total && frame.start < frames[focus].start + frames[focus].total && frame.start + frame.total > frames[focus].start;
function frameAt(event) {
  const at = frames[focus].start + frames[focus].total * event.offsetX / $("flame").clientWidth;
  return frames.find((frame) => frame.depth === Math.floor(event.offsetY / (ROW + 1)) && frame.start <= at && at < frame.start + frame.total);
}
function drawFlame() {
  const shown = frames.filter(isInView), { start, total } = frames[focus], ink = inkOf("title");
  const [pen, width] = prepare($("flame"), (ROW + 1) * (1 + Math.max(0, ...shown.map((frame) => frame.depth))));
  for (const frame of shown) {
    const x = Math.max(0, (frame.start - start) / total * width), wide = Math.min(frame.total / total * width, width), y = frame.depth * (ROW + 1);
    Object.assign(pen, { fillStyle: frame.depth ? color(frame.name) : "#8884" }).fillRect(x, y, Math.max(wide - 1, 0.4), ROW);
    write(Object.assign(pen, { fillStyle: ink }), data.names[frame.name], x + 4, y + 9, wide - 8);
  }
}

const COLUMNS = ["name", "count", "sum", "self", "min", "median", "p90", "p99", "max"];
let sort = { key: "sum", rising: false };
function showTable() {
  const head = $("table").tHead.rows[0], body = $("table").tBodies[0], wanted = $("filter").value.toLowerCase();
  head.replaceChildren();
  body.replaceChildren();
  for (const key of COLUMNS) {
    const cell = add(head, "th");
    add(cell, "button", key);
    if (key === sort.key) cell.setAttribute("aria-sort", sort.rising ? "ascending" : "descending");
    cell.onclick = () => { sort = { key, rising: key === sort.key ? !sort.rising : key === "name" }; showTable(); };
  }
  add(head, "th", "min to max, log scale");
  const order = (a, b) => sort.key === "name" ? data.names[a.name].localeCompare(data.names[b.name]) : a[sort.key] - b[sort.key];
  for (const row of data.table.filter((row) => data.names[row.name].toLowerCase().includes(wanted)).sort((a, b) => sort.rising ? order(a, b) : order(b, a))) {
    const line = add(body, "tr"), name = Object.assign(add(line, "td"), { title: data.names[row.name] }), [start, thread] = row.slowest;
    add(name, "i", "", "swatch").style.background = color(row.name);
    name.append(data.names[row.name]);
    for (const key of COLUMNS.slice(1, -1)) add(line, "td", key === "count" ? count(row.count) : duration(row[key]));
    Object.assign(add(add(line, "td"), "button", duration(row.max)), { title: `at ${absolute(start)} in ${thread}` }).onclick = () => {
      $("scroller").scrollTop = data.tracks.find((track) => track.label === thread)?.top ?? 0;
      setView(start - row.max / 4, start + row.max * 1.25);
      $("time").scrollIntoView();
    };
    const bars = add(add(line, "td"), "span", "", "bars"), most = Math.max(...row.bars);
    for (const bar of row.bars) add(bars, "i").style.height = `${bar ? Math.max(1, 18 * Math.sqrt(bar / most)) : 0}px`;
  }
}

function draw() {
  setView(...view);
  drawFlame();
  showTable();
}
showSummary();
listen();
draw();
