//! The page, as one document that loads nothing.
//!
//! Its modules are `data:` addresses in an import map, so that a report needs neither a server nor a bundler.

use base64::prelude::{BASE64_STANDARD, Engine};
use include_dir::{Dir, include_dir};
use serde_json::{Map, Value, json};

static WEB: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/output/view/web");

/// The viewer's page.
pub fn page() -> String {
    page_with(None)
}

/// With data, it is a report.
pub(super) fn page_with(data: Option<&Value>) -> String {
    let style: String = files("css").map(|(_, text)| text).collect();
    let module = |(name, text): (&str, &str)| {
        // A `data:` address has no neighbours.
        let code = BASE64_STANDARD.encode(text.replace("from \"./", "from \"tracemill/"));
        (format!("tracemill/{name}"), format!("data:text/javascript;base64,{code}").into())
    };
    let map = json!({"imports": files("js").map(module).collect::<Map<_, _>>()});
    // Named together, they load together and not one level of imports after another.
    let imports: String = files("js").map(|(name, _)| format!("import \"tracemill/{name}\";")).collect();
    let script = format!("<script type=\"importmap\">{map}</script>\n<script type=\"module\">{imports}</script>");
    // In a script element only `<` could end the data or start a comment.
    let data = data.map(|data| data.to_string().replace('<', "\\u003c"));
    let data = data.map(|data| format!("<script type=\"application/json\" id=\"data\">{data}</script>"));
    let html: String = files("html").map(|(_, text)| text).collect();
    html.replace("<!--STYLE-->", &format!("<style>\n{style}</style>"))
        .replace("<!--SCRIPT-->", &script)
        .replace("<!--DATA-->", &data.unwrap_or_default())
}

/// Each one's name and text, by name.
fn files(extension: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let files = WEB.files().filter(move |file| file.path().extension().is_some_and(|own| own == extension));
    files.filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?)))
}
