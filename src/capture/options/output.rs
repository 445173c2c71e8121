//! Where the trace goes, and which ranks write one.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::handover::Handover;
use super::output_path::{EXTENSION, OutputPath};
use super::rank::{self, Job};
use super::template::{Facts, Template};
use super::units::Numbers;
use super::{Lookup, Setting, Takes, setting};

#[derive(Clone, Debug, Default)]
pub(crate) struct OutputOptions {
    file: Option<Template>,
    folder: Option<Template>,
    /// A config's `output_path`.
    pub(super) fallback: Option<Template>,
    pub(crate) spool_dir: Option<PathBuf>,
    pub(crate) stats: bool,
    /// The `rocfetto run` that this process is under.
    pub(crate) launcher: Option<Handover>,
    pub(crate) job: Option<Job>,
    traced_ranks: Option<Numbers>,
    pub(super) rank_variable: Option<String>,
    pub(super) size_variable: Option<String>,
}

impl OutputOptions {
    pub(super) fn find_job(&mut self, lookup: Lookup) {
        let named = |variable: &Option<String>| rank::number(lookup, variable.as_ref()?);
        let chosen = named(&self.rank_variable).map(|rank| Job { rank, size: None });
        self.job = chosen.or_else(|| Job::detect(lookup)).map(|job| Job {
            size: named(&self.size_variable).or(job.size),
            ..job
        });
    }

    /// A process outside any job counts as rank 0.
    pub(crate) fn rank(&self) -> u32 {
        self.job.map_or(0, |job| job.rank)
    }

    pub(crate) fn traces_this_rank(&self) -> bool {
        (self.traced_ranks.as_ref()).is_none_or(|ranks| ranks.contains(self.rank().into()))
    }

    pub(super) fn is_first_traced_rank(&self) -> bool {
        let first = self.traced_ranks.as_ref().and_then(Numbers::lowest);
        self.job
            .is_none_or(|job| u64::from(job.rank) == first.unwrap_or(0))
    }

    /// Whether this process was given a file name, as opposed to inheriting one or having none.
    pub(crate) fn names_a_file(&self) -> bool {
        self.file.is_some()
    }

    fn template(&self) -> Option<&Template> {
        self.file.as_ref().or(self.fallback.as_ref())
    }

    pub(crate) fn uses_rank(&self) -> bool {
        (self.template().into_iter().chain(&self.folder)).any(Template::uses_rank)
    }

    /// Where the trace of `command` goes. The ranks of a job never get the same path.
    pub(crate) fn place(&self, command: &[OsString], lookup: Lookup) -> Result<OutputPath, String> {
        let facts = Facts {
            job: self.job,
            command,
            lookup,
        };
        let expand = |template: Option<&Template>| {
            template.map_or(Ok(PathBuf::new()), |template| template.expand(&facts))
        };
        let mut file = expand(self.template())?;
        let is_folder = file.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_folder || file == Path::new("") {
            file.push(Path::new("rocfetto").with_extension(EXTENSION));
        }
        let folder = self.folder.as_ref().filter(|_| file.is_relative());
        let place = OutputPath {
            path: expand(folder)?.join(file),
            creates_folder: is_folder
                || folder.is_some()
                || self.template().is_some_and(Template::has_key_in_folder),
        };
        crate::writer::file::FileFormat::of(&place.path)?;
        let templates: Vec<_> = folder.into_iter().chain(self.template()).collect();
        Ok(if Template::differs_by_rank(&templates) {
            place
        } else {
            self.with_rank(place)
        })
    }

    /// For a process that cannot add to its launcher's file.
    pub(crate) fn place_beside(&self, launcher: &Handover) -> OutputPath {
        let place = OutputPath {
            path: launcher.path.clone(),
            creates_folder: true,
        };
        match self.job {
            Some(job) if job.has_others() => self.with_rank(place),
            _ => place.tagged(&std::process::id().to_string()),
        }
    }

    fn with_rank(&self, place: OutputPath) -> OutputPath {
        match self.job.filter(|job| job.has_others()) {
            Some(job) => place.tagged(&format!("rank{}", job.rank)),
            None => place,
        }
    }

    fn set_file(&mut self, path: &OsStr) -> Result<(), String> {
        // The launcher's own path is passed on for scripts to read. It is expanded already.
        if (self.launcher.as_ref()).is_none_or(|launcher| launcher.path != path) {
            self.file = Some(Template::parse(path)?);
        }
        Ok(())
    }
}

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "output",
        "The trace file, or Chrome JSON if it ends in .json or .json.gz. It may hold keys such as \
         %rank%, %pid%, %hostname% and %env{NAME}% [default: rocfetto.perfetto-trace]",
        Takes::Path("FILE", |options, path| options.output.set_file(path)),
    )
    .short('o'),
    setting(
        "output-directory",
        "The folder for the trace file, made if need be. It may hold keys too",
        Takes::Path("FOLDER", |options, path| {
            options.output.folder = Some(Template::parse(path)?);
            Ok(())
        }),
    )
    .short('d'),
    setting(
        "stats",
        "Print `rocfetto summary` of the trace on stderr at the end",
        Takes::Switch(|options, on| options.output.stats = on),
    )
    .short('S'),
    setting(
        "profile-mpi-ranks",
        "Trace only these ranks, such as 0-3,8",
        Takes::Text("RANKS", |options, list| {
            options.output.traced_ranks = Some(Numbers::parse(list, 0)?);
            Ok(())
        }),
    ),
    setting(
        "spool-dir",
        "Where each process keeps the events that are not yet written [default: /dev/shm if it \
         has room, else the temporary folder]",
        Takes::Path("FOLDER", |options, path| {
            options.output.spool_dir = Some(path.into());
            Ok(())
        }),
    ),
];
