//! Variables that look like ours and are not.

use super::{Setting, settings};
use crate::config::spelling;

const PREFIX: &str = "ROCFETTO_";
const MAX_WARNINGS: usize = 20;
/// The rest of our variables, which are no options of a run.
const OTHERS: &[&str] = &["RUN", "BLESS"];
const OTHER_FAMILIES: &[&str] = &["RUN_", "BUILD_", "TEST_"];

/// A warning for each of `names` that has our prefix and no meaning.
pub(super) fn warnings(names: impl Iterator<Item = String>) -> Vec<String> {
    let variables: Vec<String> = settings().map(Setting::variable).collect();
    let known = || variables.iter().map(|name| &name[PREFIX.len()..]);
    let warning = |name: String| {
        let (prefix, rest) = name.split_at_checked(PREFIX.len())?;
        let is_known = known().chain(OTHERS.iter().copied()).any(|own| own == rest)
            || OTHER_FAMILIES.iter().any(|family| rest.starts_with(family));
        if !prefix.eq_ignore_ascii_case(PREFIX) || (prefix == PREFIX && is_known) {
            return None;
        }
        // A name cut short or drawn out, such as OUTPUT_DIR or OUTPUT_FILE, is many edits away.
        let longer = || known().find(|own| rest.len() > 2 && own.starts_with(rest));
        let shorter = || known().find(|own| rest.starts_with(own));
        let meant = longer()
            .or_else(|| spelling::nearest(rest, known()))
            .or_else(shorter);
        Some(match meant {
            Some(meant) => format!("{name} has no effect; did you mean {PREFIX}{meant}?"),
            None => format!("{name} has no effect; see `rocfetto run --help`"),
        })
    };
    names.filter_map(warning).take(MAX_WARNINGS).collect()
}
