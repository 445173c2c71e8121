//! The four outputs of rocprofv3. They hold the same records, so each reader only fills a
//! [`record::Record`], and [`run::Run`] puts that in our terms.

mod agents;
mod csv;
mod json;
mod pftrace;
mod record;
mod rocpd;
mod run;

pub(super) use self::csv::Csv;
pub(crate) use self::csv::CsvName;
pub(super) use json::ResultsJson;
pub(super) use pftrace::Pftrace;
pub(super) use rocpd::{is_rocpd, read as read_rocpd};
