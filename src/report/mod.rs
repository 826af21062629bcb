//! Reports: one offline page of figures, made from the stored tables alone.

mod choices;
mod details;
mod figure;
mod groups;
mod overview;
mod quantity;
mod ruler;
mod svg;
mod targets;

use std::io::Write;
use std::path::{Path, PathBuf};

use figure::Figure;
use groups::Groups;
use overview::Section;
use svg::escaped;

use crate::error::Result;
use crate::parallel;
use crate::results::{Stored, Table, write_whole};
use crate::table::Frame;

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;color:#1a1a1a;background:#fff;max-width:1180px;margin:2rem auto;\
padding:0 1rem}figure{margin:2rem 0}svg{max-width:100%;height:auto}figcaption{max-width:50rem;margin-bottom:.5rem}\
th{text-align:left;padding-right:1rem;vertical-align:top}td{overflow-wrap:anywhere}h2{border-top:1px solid #ccc;padding-top:1rem}";

/// The figures of one folder.
struct Chapter {
    title: String,
    /// The HTML between its title and its figures.
    lead: String,
    /// The folder for the files of its figures, relative to the page.
    folder: String,
    /// Each figure with its SVG.
    figures: Vec<(Figure, String)>,
}

/// The figures of a sweep, a frontier or a study.
pub struct Report {
    title: String,
    about: String,
    chapters: Vec<Chapter>,
}

/// A sentence that counts the runs of `stored`, and its figures.
fn figures(stored: &Stored) -> Result<(String, Vec<Figure>)> {
    if stored.has(Table::Frontier) {
        return Ok((
            format!("{} policies are optimal somewhere in this interval of λ.", stored.manifest.runs),
            details::frontier(stored)?,
        ));
    }
    let groups = Groups::read(stored)?;
    let (sections, mut figures) = (Section::all(&groups), Vec::new());
    let has_one_run = groups.runs.rows == 1;
    for section in &sections {
        // A single run gets only the figures of its value and its measures, since it has no axis to follow and no seeds to count.
        let is_shown =
            |(index, figure): &(usize, Figure)| !has_one_run || *index == 0 || figure.name.starts_with("measure-");
        figures.extend(section.figures(sections.len()).into_iter().enumerate().filter(is_shown).map(|own| own.1));
        figures.extend(
            stored.has(Table::Curves).then(|| section.curves(stored, sections.len())).transpose()?.unwrap_or_default(),
        );
        if stored.has(Table::Policy) {
            figures.extend(
                section.policies(stored)?.into_iter().chain(section.choices(stored)?).chain(section.targets(stored)?),
            );
        }
    }
    figures.extend(details::saved_returns(stored, &groups)?);
    if has_one_run {
        figures.reverse();
    }
    let total =
        |name: &str| (0..groups.summary.rows).filter_map(|group| groups.summary.number(name, group)).sum::<f64>() + 0.0;
    let statuses = ["ok", "overflow", "underflow", "not_converged", "infeasible"]
        .into_iter()
        .filter(|name| groups.summary.column(name).is_some());
    let counts: Vec<_> = statuses.map(|name| format!("{} {}", total(name), name.replace('_', " "))).collect();
    let shard =
        stored.manifest.shard().map_or(String::new(), |shard| format!("This is only shard {shard} of its sweep. "));
    Ok((format!("{shard}Runs: {}. Of these, {}.", groups.runs.rows, counts.join(", ")), figures))
}

fn drawn(figures: impl IntoIterator<Item = Figure>) -> Vec<(Figure, String)> {
    figures.into_iter().map(|figure| (figure.svg(), figure)).map(|(svg, figure)| (figure, svg)).collect()
}

impl Report {
    /// The report of one sweep or frontier.
    pub(crate) fn new(stored: &Stored) -> Result<Self> {
        let mut report = Self::titled(&format!("risksweep report: {}", svg::clipped(&stored.setting("env"), 80)), "");
        report.add("", "", stored).map(|()| report)
    }

    pub(crate) fn titled(title: &str, about: &str) -> Self {
        Self { title: title.into(), about: about.into(), chapters: Vec::new() }
    }

    /// Adds the figures of `stored`, whose files go under `name`.
    pub(crate) fn add(&mut self, name: &str, title: &str, stored: &Stored) -> Result<()> {
        let (counts, figures) = figures(stored)?;
        let row = |name: &String| {
            let values: String = stored.setting(name).chars().take(300).collect();
            format!("<tr><th>{}</th><td>{}</td></tr>", escaped(name), escaped(&values))
        };
        let settings: String = stored.manifest.spec.keys().map(row).collect();
        let lead = format!("<p>{counts}</p><details><summary>Settings</summary><table>{settings}</table></details>");
        let folder = if name.is_empty() { "figures".into() } else { format!("figures/{name}") };
        self.chapters.push(Chapter { title: title.into(), lead, folder, figures: drawn(figures) });
        Ok(())
    }

    pub(crate) fn add_timings(&mut self, table: &Frame) {
        self.chapters.push(Chapter {
            title: "Timings".into(),
            lead: String::new(),
            folder: "figures".into(),
            figures: drawn(details::timings(table)),
        });
    }

    fn body(&self, has_files: bool) -> String {
        let mut html = String::new();
        for Chapter { title, lead, folder, figures } in &self.chapters {
            html.extend([
                &if title.is_empty() { String::new() } else { format!("<h2>{}</h2>", escaped(title)) },
                lead,
                "\n",
            ]);
            for (figure, svg) in figures {
                let file = escaped(&format!("{folder}/{}", figure.name));
                let links = if has_files {
                    format!(r#" <a href="{file}.svg">SVG</a> · <a href="{file}.csv">CSV</a>"#)
                } else {
                    String::new()
                };
                html += &format!(
                    "<figure><figcaption><b>{}.</b> {}{links}</figcaption>{svg}</figure>\n",
                    escaped(&figure.title),
                    escaped(&figure.caption)
                );
            }
        }
        html
    }

    /// Its figures, to put in another page.
    pub fn html(&self) -> String {
        self.body(false)
    }

    /// Writes `report.html` in `folder`, with each figure under `figures` as SVG and as CSV, and returns the page's
    /// path.
    pub fn write(&self, folder: &Path) -> Result<PathBuf> {
        let write =
            |name: &str, text: &str| write_whole(&folder.join(name), |mut file| file.write_all(text.as_bytes()));
        for Chapter { folder, figures, .. } in &self.chapters {
            parallel::try_map(figures, |(figure, svg)| {
                write(&format!("{folder}/{}.svg", figure.name), svg)?;
                write(&format!("{folder}/{}.csv", figure.name), &figure.csv().0).map(drop)
            })?;
        }
        let (title, about, body) = (escaped(&self.title), escaped(&self.about), self.body(true));
        let head = format!(
            r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title><style>{STYLE}</style>"#
        );
        let page = format!(
            "<!doctype html>\n<html lang=\"en\"><head>{head}</head>\n<body><h1>{title}</h1><p>{about}</p>\n{body}</body></html>\n"
        );
        write("report.html", &page).map(|_| folder.join("report.html"))
    }
}
