//! `nestedsgx-manuals SHARE` writes the commands' man pages and shell completions, from their own
//! definitions, into a folder laid out like `/usr/share`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

fn main() -> Result<()> {
    let share = env::args_os().nth(1);
    let share = PathBuf::from(share.context("usage: nestedsgx-manuals SHARE")?);
    for command in [
        nestedsgx::commands::definition(),
        nestedsgx_quote::definition(),
    ] {
        write_completions(&share, command.clone())?;
        let mut command = command.disable_help_subcommand(true);
        command.build();
        write_pages(&share, &command)?;
    }
    Ok(())
}

fn write_completions(share: &Path, mut command: Command) -> Result<()> {
    let name = command.get_name().to_owned();
    for (shell, path) in [
        (Shell::Bash, format!("bash-completion/completions/{name}")),
        (
            Shell::Fish,
            format!("fish/vendor_completions.d/{name}.fish"),
        ),
        (Shell::Zsh, format!("zsh/site-functions/_{name}")),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, &name, &mut script);
        write(&share.join(path), &script)?;
    }
    Ok(())
}

/// One page for `command`, and one for each of its subcommands.
fn write_pages(share: &Path, command: &Command) -> Result<()> {
    // Without its quotes, the empty date would give its place to the next field.
    let page = Man::new(command.clone())
        .date("\"\"")
        .source(concat!("NestedSGX ", env!("CARGO_PKG_VERSION")))
        .manual("NestedSGX Manual");
    let mut text = Vec::new();
    page.render(&mut text)?;
    write(&share.join("man/man1").join(page.get_filename()), &text)?;
    command
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set())
        .try_for_each(|subcommand| write_pages(share, subcommand))
}

fn write(path: &Path, contents: &[u8]) -> Result<()> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {path:?}"))
}
