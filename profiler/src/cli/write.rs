//! Writes a profile to its outputs. One that fails, or blocks, does not cost the profile.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::output::Output;
use super::say;
use crate::formats::Format;
use crate::problem::Problem;
use crate::profile::Profile;

pub struct Outputs(Vec<(Output, Format)>);

impl Outputs {
    /// Tries each of `paths`. `chosen` is the format that the user named, if any.
    pub fn prepare(paths: &[PathBuf], chosen: Option<Format>) -> Result<Self, Problem> {
        let prepare = |path: &PathBuf| {
            let plain = path.extension().is_none().then_some(Format::Folded);
            let format = chosen.or(Format::of_path(path)).or(plain).ok_or_else(|| {
                let known: Vec<_> =
                    Format::EXTENSIONS.iter().map(|(extension, _)| *extension).collect();
                Problem::usage(
                    format!("cannot tell which format {} should have", path.display()),
                    format!("its extension is none of {}", known.join(", ")),
                    "use one of those, or name the format with -f",
                )
            })?;
            Ok((Output::prepare(path)?, format))
        };
        paths.iter().map(prepare).collect::<Result<_, _>>().map(Self)
    }

    pub fn write(&self, profile: &Profile) -> Result<()> {
        let mut failure = None;
        // Files first, as a pipe may have to wait for its reader.
        let (files, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|(it, _)| it.is_file());
        for (output, format) in files.into_iter().chain(others) {
            match output.write(&|out: &mut dyn io::Write| format.write(profile, out)) {
                Ok(true) if output.is_stdout() => say!("Wrote standard output"),
                Ok(true) => say!("Wrote {}", output.path.display()),
                Ok(false) => {}
                Err(problem) => {
                    if let Some(earlier) = failure.replace(rescue(profile, *format, problem)) {
                        say!("error: {earlier}");
                    }
                }
            }
        }
        failure.map_or(Ok(()), |problem| Err(problem.into()))
    }
}

pub fn default_name(format: Format) -> PathBuf {
    format!("pyebpf-{}{}", jiff::Zoned::now().strftime("%Y%m%d-%H%M%S"), format.extension()).into()
}

/// Saves the profile in the temporary directory, and adds that to the advice.
pub fn rescue(profile: &Profile, format: Format, mut problem: Problem) -> Problem {
    let name = format!("pyebpf-{}{}", std::process::id(), format.extension());
    let spare = std::env::temp_dir().join(name);
    let content = |out: &mut dyn io::Write| format.write(profile, out);
    if Output::prepare(&spare).is_ok_and(|spare| spare.is_file() && spare.write(&content).is_ok()) {
        problem.fix = format!("the profile is in {} instead; {}", spare.display(), problem.fix);
    }
    problem
}
