//! Draws a view on a terminal, or prints it as plain text.

use std::io::{self, Write};

use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Table};

use super::view::View;
use super::window::{Row, Subject, Window};

const PLAIN_ROWS: usize = 20;
const KEYS: &str = "q quit  s sort  space pause  / filter  p processes  enter open  esc back";

pub fn print(window: &Window, out: &mut dyn Write) -> io::Result<()> {
    let view = View::default();
    writeln!(out, "{}\n{:>7} {:>7}  Function", heading(&view, window), "Self", "Total")?;
    for row in view.rows(window).iter().take(PLAIN_ROWS) {
        writeln!(out, "{} {}  {}", percent(row.own), percent(row.total), row.name)?;
    }
    writeln!(out)
}

pub fn draw(frame: &mut ratatui::Frame<'_>, view: &mut View, window: &Window, lost: u64) {
    let [top, middle, bottom] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
            .areas(frame.area());
    let mut title = Line::from(heading(view, window).bold());
    title.extend(view.is_paused.then(|| "  PAUSED".yellow().bold()));
    title.extend((lost > 0).then(|| format!("  {lost} samples lost").red()));
    frame.render_widget(title, top);

    let column =
        |name, is_sorted| format!("{:>7}", format!("{}{name}", if is_sorted { "▼" } else { "" }));
    let names = match &view.subject {
        Subject::Functions => "Function".to_owned(),
        Subject::CallersOf(callee) => format!("Callers of {callee}"),
        Subject::Processes => "Process".to_owned(),
    };
    let header =
        widgets::Row::new([column("Self", !view.by_total), column("Total", view.by_total), names]);
    let cells = |row: Row| widgets::Row::new([percent(row.own), percent(row.total), row.name]);
    let widths = [Constraint::Length(7), Constraint::Length(7), Constraint::Fill(1)];
    let table = Table::new(view.rows(window).into_iter().map(cells), widths);
    let table =
        table.header(header.bold().underlined()).row_highlight_style(Style::new().reversed());
    view.table.select(view.table.selected().or(Some(0)));
    frame.render_stateful_widget(table, middle, &mut view.table);

    let help = match (view.is_typing, view.filter.as_str()) {
        (true, filter) => format!("Filter: {filter}▏"),
        (false, "") => KEYS.to_owned(),
        (false, filter) => format!("Filter: {filter}  |  {KEYS}"),
    };
    frame.render_widget(help.dim(), bottom);
}

fn heading(view: &View, window: &Window) -> String {
    let mut processes = window.rows(&Subject::Processes, None);
    processes.retain(|process| view.pid.is_none() || process.pid == view.pid);
    let cpus = processes.iter().fold(0.0, |sum, process| sum + process.total);
    let whose = match (view.pid, processes.len()) {
        (Some(pid), _) => format!("pid {pid} only"),
        (None, 1) => "1 process".to_owned(),
        (None, count) => format!("{count} processes"),
    };
    format!(
        "{} of a CPU in the last {:.0} s, {whose}",
        percent(cpus).trim_start(),
        window.seconds()
    )
}

fn percent(cpus: f64) -> String {
    format!("{:6.1}%", 100.0 * cpus)
}
