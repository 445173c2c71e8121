//! Chooses names by patterns, in Perfetto's order of precedence.

/// What no pattern mentions is admitted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub(crate) enabled: Vec<String>,
    pub(crate) disabled: Vec<String>,
}

impl Filter {
    /// An exact name beats a pattern. Between two of a kind, enabling wins.
    pub(crate) fn admits(&self, name: &str) -> bool {
        let exact = |list: &[String]| list.iter().any(|entry| entry == name);
        let matched = |list: &[String]| list.iter().any(|pattern| glob_matches(pattern, name));
        exact(&self.enabled)
            || (!exact(&self.disabled) && (matched(&self.enabled) || !matched(&self.disabled)))
    }
}

/// In the pattern, `*` stands for any text.
pub(crate) fn glob_matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|start| name.strip_prefix(start)) else {
        return false;
    };
    let Some(end) = parts.next_back() else {
        return rest.is_empty();
    };
    parts
        .try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
        .is_some_and(|rest| rest.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_stand_for_any_text() {
        for (pattern, name) in [
            ("*", ""),
            ("hip*", "hip_api"),
            ("*_api", "hip_api"),
            ("h*p*i", "hip_api"),
            ("a", "a"),
        ] {
            assert!(glob_matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [
            ("hip", "hip_api"),
            ("a*a", "a"),
            ("*x*", "hip_api"),
            ("", "a"),
        ] {
            assert!(!glob_matches(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn exact_names_beat_patterns() {
        let list = |entries: &[&str]| entries.iter().map(ToString::to_string).collect();
        let filter = Filter {
            enabled: list(&["h*"]),
            disabled: list(&["*", "hsa_api"]),
        };
        assert_eq!(
            ["hip_api", "hsa_api", "barrier"].map(|name| filter.admits(name)),
            [true, false, false]
        );
        assert!(Filter::default().admits("anything"));
    }
}
