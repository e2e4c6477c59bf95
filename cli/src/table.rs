//! Text in columns.

/// Lines up `rows` under `heads`. A cell cannot drive the terminal or start a line.
pub fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let plain = |row: [String; N]| row.map(|cell| cell.replace(char::is_control, "?"));
    let rows = Vec::from_iter([heads.map(String::from)].into_iter().chain(rows.map(plain)));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..N).flat_map(width));
    let line = |row: &[String; N]| {
        let padded = (row.iter().zip(&widths)).map(|(cell, width)| format!("{cell:width$}  "));
        format!("{}\n", String::from_iter(padded).trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_and_control_characters_are_replaced() {
        let rows = [["é\n\x1b", "1"], ["", "22"]].map(|row| row.map(String::from));
        assert_eq!(
            super::table(["A", "B"], rows.into_iter()),
            "A    B\né??  1\n     22\n"
        );
    }
}
