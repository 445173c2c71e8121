//! rocprofv3 takes a switch's value, and each item of a list, as a word of its own. Left alone,
//! such a word would be run as the program.

use std::ffi::OsString;

use crate::capture::options::{self, Setting, Takes, parse_switch, rocprofv3};

/// Joins those words to their flags. Only a later `--` shows that a word is not the program.
pub(in crate::cli) fn join_loose_values(words: Vec<OsString>) -> Vec<OsString> {
    let is_run = words
        .get(1)
        .is_some_and(|word| word == "run" || word == "doctor");
    let Some(end) = words
        .iter()
        .position(|word| word == "--")
        .filter(|_| is_run)
    else {
        return words;
    };
    let mut joined = words[..2].to_vec();
    let mut rest = &words[2..end];
    while let [word, after @ ..] = rest
        && word.as_encoded_bytes().starts_with(b"-")
    {
        let Some(setting) = word.to_str().and_then(setting_of) else {
            joined.push(word.clone());
            rest = after;
            continue;
        };
        let (values, later) = after.split_at(count_values(setting, after));
        let mut flag = word.clone();
        if !values.is_empty() {
            flag = format!("--{}=", setting.flag).into();
            flag.push(values.join(",".as_ref()));
        }
        joined.push(flag);
        rest = later;
    }
    [&joined, rest, &words[end..]].concat()
}

fn setting_of(word: &str) -> Option<&'static Setting> {
    let long = word.strip_prefix("--");
    let alias = (rocprofv3::ALIASES.iter()).find(|(theirs, _)| Some(*theirs) == long);
    let long = alias.map(|(_, ours)| *ours).or(long);
    options::settings().find(|setting| {
        Some(setting.flag) == long
            || (setting.short).is_some_and(|short| word == format!("-{short}"))
    })
}

/// How many of the words after a flag belong to it.
fn count_values(setting: &Setting, after: &[OsString]) -> usize {
    let is_value = |word: &&OsString| !word.as_encoded_bytes().starts_with(b"-");
    let mut values = after
        .iter()
        .take_while(is_value)
        .map(|word| word.to_string_lossy());
    let Some(first) = values.next() else {
        return 0;
    };
    match setting.takes {
        Takes::Switch(_) | Takes::Category(_) => parse_switch(&first).is_ok().into(),
        Takes::SwitchOrText(..) => {
            (parse_switch(&first).is_ok() || first.parse::<u32>().is_ok()).into()
        }
        _ if rocprofv3::LISTS.contains(&setting.flag) => {
            1 + values.take_while(|word| is_list_item(word)).count()
        }
        _ => 1,
    }
}

fn is_list_item(word: &str) -> bool {
    let is_numbers = |letter: char| letter.is_ascii_digit() || "[]-, ".contains(letter);
    ["pftrace", "csv", "json", "otf2", "rocpd"].contains(&word)
        || word.chars().all(is_numbers)
        || (word.starts_with(|letter: char| letter.is_ascii_digit()) && word.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(line: &str) -> String {
        let words = format!("rocfetto run {line}");
        let words = join_loose_values(words.split(' ').map(OsString::from).collect());
        words[2..].join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn loose_values_join_their_flags() {
        for (given, expected) in [
            ("--hip-trace true -- ./app", "--hip-trace=true -- ./app"),
            (
                "-r False --summary 1 -- x",
                "--runtime-trace=False --stats=1 -- x",
            ),
            (
                "-P 1:2:1 0:5:0 -- x",
                "--collection-period=1:2:1,0:5:0 -- x",
            ),
            ("-f pftrace csv -- x", "--output-format=pftrace,csv -- x"),
            (
                "--kernel-iteration-range 1 [3-4] -- x",
                "--kernel-iteration-range=1,[3-4] -- x",
            ),
            ("-o true -- x", "--output=true -- x"),
        ] {
            assert_eq!(joined(given), expected);
        }
    }

    #[test]
    fn a_program_and_its_arguments_stay() {
        for line in [
            "--hip-trace true",
            "--hip-trace ./app --stats true -- x",
            "--hip-trace=no -- ./app --stats true -- x",
            "--output-format=pftrace ./app -- x",
        ] {
            assert_eq!(joined(line), line);
        }
    }
}
