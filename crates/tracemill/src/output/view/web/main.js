// Starts the page: it finds its source, learns of the trace, and joins the parts.

import { attachAddress } from "./address.js";
import { embeddedSource } from "./embedded-source.js";
import { attachExport } from "./export.js";
import { FiguresLoader } from "./figures.js";
import { Gestures } from "./gestures.js";
import { attachMinimap } from "./minimap.js";
import { Navigation } from "./navigation.js";
import { palette } from "./palette.js";
import { Panel } from "./panel.js";
import { exposeProbe } from "./probe.js";
import { attachScrollbar } from "./scrollbar.js";
import { serverSource } from "./server-source.js";
import { attachShortcuts } from "./shortcuts.js";
import { firstAnswers, showFailure, watchServer } from "./status.js";
import { Store } from "./store.js";
import { EventsTab, absentEventsTab } from "./tab-events.js";
import { FlameView } from "./tab-flame.js";
import { SelectionTab } from "./tab-selection.js";
import { spansView } from "./tab-spans.js";
import { summaryTab } from "./tab-summary.js";
import { threadsView } from "./tab-threads.js";
import { TimelineKeys } from "./timeline-keys.js";
import { showTimelineNotes } from "./timeline-notes.js";
import { Timeline } from "./timeline.js";
import { attachTopBar } from "./top-bar.js";

async function start() {
  const data = document.getElementById("data");
  const source = data ? embeddedSource(JSON.parse(data.textContent ?? "")) : serverSource();
  const { status, overview, rows } = await firstAnswers(source);
  const store = new Store(source, status, overview, rows);
  palette.refresh();

  const timeline = new Timeline(store);
  const navigation = new Navigation(timeline);
  new Gestures(navigation);
  new TimelineKeys(navigation);
  attachScrollbar(timeline);
  showTimelineNotes(timeline);
  attachMinimap(store);
  attachTopBar(navigation);
  attachExport(store);

  const figures = new FiguresLoader(store);
  const events = source.reader && new EventsTab(navigation, source.reader);
  const panel = new Panel(store, [
    new SelectionTab(navigation),
    figures.tab(spansView(navigation)),
    figures.tab(new FlameView()),
    figures.tab(threadsView(navigation)),
    events ?? absentEventsTab(store),
    summaryTab(store),
  ]);
  attachShortcuts(navigation, panel, (direction) => events?.step(direction));

  attachAddress(timeline);
  panel.start();
  exposeProbe(navigation);
  if (source.reader) watchServer(timeline);
}

start().catch((error) => showFailure(error, "tracemill view"));
