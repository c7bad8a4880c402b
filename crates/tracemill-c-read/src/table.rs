//! Tables through Arrow's C stream interface.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ArrowError;
use arrow_schema::ffi::FFI_ArrowSchema;
use tracemill::tables::{Projection, Reader, Tables};
use tracemill::{Error, NoteKind, Result, SpanOptions, Trace};

use crate::call::{OK, answer, required, text, without_panic};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tracemill_table(
    trace: Option<&Trace>,
    name: *const c_char,
    stream: Option<&mut MaybeUninit<FFI_ArrowArrayStream>>,
) -> c_int {
    answer(|| {
        let stream = required(stream, "the stream")?.write(FFI_ArrowArrayStream::empty());
        // SAFETY: it is null or a string.
        let name = required(unsafe { text(name) }, "the name")?.to_string_lossy().into_owned();
        let tables = Tables::new(required(trace, "the trace")?)?;
        let reader = tables.reader(&[name], &Projection::default(), &SpanOptions::new(), None, None)?;
        let schema = reader.schema(0);
        // Arrow's own callbacks panic at a NUL in a text, and nothing can catch that.
        without_panic(|| FFI_ArrowSchema::try_from(&*schema).map_err(Error::new)).map_err(|_| {
            Error::new("this table cannot go through Arrow's C interface").advise("A column's name may hold a NUL.")
        })?;
        let mut reader = Some(reader);
        let batches = std::iter::from_fn(move || {
            let batch = without_panic(|| reader.as_mut().map_or(Ok(None), next_batch));
            // Nothing follows the end or a failure.
            reader.take_if(|_| !matches!(batch, Ok(Some(_))));
            batch.map_err(|error| ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into())).transpose()
        });
        *stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
        Ok(OK)
    })
}

fn next_batch(reader: &mut Reader) -> Result<Option<RecordBatch>> {
    let batch = reader.next_batch()?.map(|(_, batch)| batch);
    match reader.outcome().notes.iter().find(|note| note.kind == NoteKind::Damage) {
        Some(damage) if batch.is_none() => Err(Error::new(format_args!("the trace is damaged: {damage}"))),
        _ => Ok(batch),
    }
}
