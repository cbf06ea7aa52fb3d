//! A Markdown page on which a driver's text stays text.

use crate::escape;

pub struct Page(String);

impl Page {
    pub fn new(title: &str) -> Self {
        Self(format!("# {}\n", plain(title)))
    }

    pub fn heading(&mut self, title: &str) {
        self.0 += &format!("\n## {}\n", plain(title));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.0 += &format!("\n{}\n", plain(text));
    }

    /// One line of our own.
    pub fn code(&mut self, line: &str) {
        self.0 += &format!("\n    {line}\n");
    }

    /// A cell that is indented belongs to the row above it.
    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        self.0 += &format!("\n| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
        for mut row in rows {
            row.resize(header.len(), String::new());
            let cells = row.iter().map(|cell| {
                plain(cell).replacen("  ", "&emsp;", usize::from(cell.starts_with("  ")))
            });
            self.0 += &format!("| {} |\n", Vec::from_iter(cells).join(" | "));
        }
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

fn plain(text: &str) -> String {
    let mut plain = String::new();
    for character in escape::terminal(text).chars() {
        plain.extend("\\`*[]<>|&#@~".contains(character).then_some('\\'));
        plain.push(character);
    }
    plain
}
