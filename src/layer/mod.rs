//! Spans and events of the `tracing` crate, in the same trace as the GPU's work.

mod fields;
mod sites;
mod span;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use self::fields::Fields;
use self::sites::Sites;
use self::span::LiveSpan;
use crate::{Arg, Name, Text, Tracer};

/// A layer for `tracing-subscriber` that records into a [`Tracer`].
///
/// ```
/// use tracing_subscriber::prelude::*;
/// # let tracer = rocfetto::Tracer::builder().writer(std::io::sink()).build()?;
/// let layer = rocfetto::layer::Layer::new(&tracer);
/// tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;
///
/// tracing::info_span!("step", batch = 32).in_scope(|| tracing::info!("cache miss"));
/// assert_eq!(tracer.finish()?.host_slices, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// - Each time a span is entered, it is a slice on that thread. So each poll of an async span is
///   one, over the HIP calls that it makes.
/// - A span that one slice cannot show is also a range from its creation to its close, on a track
///   of its category: one that is entered more than once or never, or gets a field after its exit.
/// - An event is an instant, named by its message, with the argument `level`.
/// - Fields are arguments, also those that are recorded later. A value is cut at 1,024 bytes.
/// - The category is the target, so [`Builder::disable`] chooses among targets. That does not hide
///   them from other layers.
///
/// The layer does not keep the trace open, and does nothing once the trace has ended.
///
/// [`Builder::disable`]: crate::Builder::disable
pub struct Layer {
    /// Tells this layer's part of a span from that of another in the same subscriber.
    id: u64,
    sites: Sites,
    level: Name,
}

/// What all layers of this type keep with a span.
struct SpanParts(SmallVec<[(u64, LiveSpan); 1]>);

impl Layer {
    /// A layer that takes each span's or event's target as its category.
    pub fn new(tracer: &Tracer) -> Self {
        static LAYERS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: LAYERS.fetch_add(1, Relaxed),
            sites: Sites::new(tracer.recorder().clone()),
            level: tracer.name("level"),
        }
    }

    /// Puts everything in this one category, whatever its target.
    #[must_use]
    pub fn with_category(mut self, name: &str) -> Self {
        self.sites.use_category(name);
        self
    }

    fn with_span<S>(&self, id: &Id, context: &Context<'_, S>, change: impl FnOnce(&mut LiveSpan))
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        if self.sites.is_open()
            && let Some(span) = context.span(id)
            && let Some(SpanParts(parts)) = span.extensions_mut().get_mut()
            && let Some((_, part)) = parts.iter_mut().find(|(layer, _)| *layer == self.id)
        {
            change(part);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some((site, span)) = self.sites.get(attributes.metadata()).zip(context.span(id)) else {
            return;
        };
        // Formatting runs the program's code, which may use the span, so no lock is held for it.
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let part = (self.id, LiveSpan::new(site, fields));
        let mut extensions = span.extensions_mut();
        match extensions.get_mut() {
            Some(SpanParts(parts)) => parts.push(part),
            None => extensions.insert(SpanParts([part].into())),
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let mut is_ours = false;
        self.with_span(id, &context, |_| is_ours = true);
        if is_ours {
            let mut fields = Fields::default();
            values.record(&mut fields);
            self.with_span(id, &context, |span| span.record(fields));
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.with_span(id, &context, LiveSpan::enter);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        self.with_span(id, &context, LiveSpan::exit);
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.with_span(&id, &context, LiveSpan::close);
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let metadata = event.metadata();
        let Some(site) = (self.sites.get(metadata)).filter(|site| site.category.is_enabled())
        else {
            return;
        };
        let mut fields = Fields::default();
        event.record(&mut fields);
        let message = site.message.and_then(|index| fields.take_text(index));
        let mut args = fields.args(&site.keys, 0);
        args.push(Arg::new(self.level, metadata.level().as_str()));
        let name = (message.as_ref()).filter(|text| !text.is_empty());
        let name = name.map_or(site.name.into(), Text::from);
        site.category.slice(name).args(&args).instant();
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layer").finish_non_exhaustive()
    }
}
