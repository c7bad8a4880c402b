//! A whole format, with an option for reading, one for writing, and a writer: lines of a time and a name.

use std::path::Path;
use std::sync::Arc;

use tracemill::{AccountOptions, ConvertOptions, ErrorKind, Options, Target, Trace};
use tracemill_core::{
    Appender, Batch, ClassMap, Clock, Error, Event, EventClass, Format, Found, Kind, Layout, Note, Omissions, Opening,
    Record, Result, Scan, Segment, Segments, Setting, Sink, Source, Stream, StreamId, StreamInfo, Takes, TraceInfo,
    Writing,
};

const MAGIC: &str = "toy trace\n";
const UNIT: Setting = Setting {
    name: "toy-unit",
    value_name: "UNIT",
    help: "The unit of the times",
    takes: Takes::OneOf(&["ns", "us"]),
    is_for_reading: true,
    targets: &[],
};
const PREFIX: Setting = Setting {
    name: "toy-prefix",
    value_name: "TEXT",
    help: "What to put before each name",
    takes: Takes::Text,
    is_for_reading: false,
    targets: &["toy"],
};

struct Toy;

#[derive(Clone)]
struct Lines {
    info: Arc<StreamInfo>,
    text: Arc<str>,
    unit: u64,
    classes: Arc<ClassMap<String>>,
}

struct Writer {
    file: Appender,
    prefix: String,
    text: String,
}

impl Format for Toy {
    fn looks_like(&self) -> &'static str {
        "a toy trace"
    }

    fn settings(&self) -> &'static [Setting] {
        &[UNIT, PREFIX]
    }

    fn claims_file(&self, head: &[u8]) -> bool {
        head.starts_with(MAGIC.as_bytes())
    }

    fn open(&self, found: &[Found], opening: &mut Opening) {
        let unit = if opening.settings.text(&UNIT) == Some("us") { 1000 } else { 1 };
        for Found { path, .. } in found {
            opening.add(path, open(path, unit));
        }
    }

    fn targets(&self) -> &'static [&'static str] {
        &["toy"]
    }

    fn writer(&self, writing: &Writing<'_>) -> Result<Box<dyn Sink>> {
        let prefix = writing.settings.text(&PREFIX).unwrap_or_default().into();
        Ok(Box::new(Writer { file: Appender(writing.path.into()), prefix, text: MAGIC.into() }))
    }
}

fn open(path: &Path, unit: u64) -> Result<Source> {
    let text: Arc<str> = std::fs::read_to_string(path).map_err(|error| Error::file(path, error))?.into();
    let trace = Arc::new(TraceInfo { path: path.into(), format: "toy", ..TraceInfo::default() });
    let clock = Some(Clock { frequency: 1_000_000_000 / unit, ..Clock::nanoseconds("toy") });
    let info = StreamInfo {
        name: "lines".into(),
        path: path.into(),
        trace: trace.clone(),
        clock,
        group: 0,
        size: text.len() as u64,
    };
    let stream = Lines { info: Arc::new(info), text, unit, classes: Arc::new(ClassMap::new(1000)) };
    Ok(Source { info: trace, streams: vec![Arc::new(stream)], classes: None })
}

impl Stream for Lines {
    fn info(&self) -> &Arc<StreamInfo> {
        &self.info
    }

    fn segments(self: Arc<Self>, _: Arc<Scan>) -> Segments {
        Box::new(std::iter::once(Box::new(Self::clone(&self)) as Box<dyn Segment>))
    }
}

impl Segment for Lines {
    fn read(&mut self, batch: &mut Batch) -> bool {
        for (time, word) in self.text.lines().skip(1).filter_map(|line| line.split_once(' ')) {
            let class = self.classes.get(word, batch, || {
                let (kind, name) = match word.split_at(1) {
                    ("+", name) => (Kind::Begin, name),
                    ("-", name) => (Kind::End, name),
                    _ => (Kind::Instant, word),
                };
                EventClass::new(&self.info.trace, name, kind, Arc::new(Layout::new(Default::default())))
            });
            let cycles: u64 = time.parse().unwrap();
            batch.records.push(Record { nanos: cycles * self.unit, cycles, class, slot: 0, shared: 0 });
        }
        false
    }
}

impl Sink for Writer {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        self.text += &format!("{} {}{}\n", event.time(), self.prefix, event.name());
        Ok(())
    }

    fn loss(&mut self, _: StreamId, _: &Note) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Omissions> {
        self.file.append(self.text.as_bytes()).map(|()| Omissions::default())
    }
}

#[test]
fn one_line_registers_a_format_with_its_options_and_its_writer() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    std::fs::write(path("input"), format!("{MAGIC}1 +work\n3 tick\n8 -work\n")).unwrap();
    assert!(Trace::open(path("input")).is_err());

    let options = Options::new().format(&Toy);
    let trace = options.clone().setting("toy-unit", "us").open([folder.path()]).unwrap();
    assert_eq!(trace.account(&AccountOptions::default()).unwrap().rows[0].sum, 7000);

    let scratch = tempfile::tempdir().unwrap();
    let output = |name| scratch.path().join(name);
    trace.convert(output("ctf"), &ConvertOptions::new(Target::Ctf1)).unwrap();
    let copy = options.open([output("ctf")]).unwrap();
    copy.convert(output("toy"), &ConvertOptions::to("toy").setting("toy-prefix", "my:")).unwrap();
    assert_eq!(
        std::fs::read_to_string(output("toy")).unwrap(),
        format!("{MAGIC}1000 my:work\n3000 my:tick\n8000 my:work\n")
    );

    let misplaced = copy.convert(output("heph"), &ConvertOptions::to("heph").setting("toy-prefix", "my:")).unwrap_err();
    assert_eq!(misplaced.to_string(), "`toy-prefix` can be chosen only for toy");
    assert_eq!(options.setting("toy-unit", "days").open([path("input")]).unwrap_err().kind(), ErrorKind::Usage);
}
