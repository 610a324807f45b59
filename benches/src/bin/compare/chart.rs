//! The ratios as bars on a logarithmic scale.

use crate::report::Row;

const PARITY: f64 = 640.0;
const DOUBLING: f64 = 70.0;
const LINE: usize = 20;

fn x(ratio: f64) -> f64 {
    PARITY + DOUBLING * ratio.clamp(0.25, 16.0).log2()
}

pub fn draw(rows: &[Row]) -> String {
    let rows: Vec<_> = rows
        .iter()
        .filter_map(|row| Some((row, row.ratio()?)))
        .collect();
    let height = LINE * (rows.len() + 4);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="1000" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="18" font-weight="bold">Times better than the best peer. Orange is a loss.</text>
"#
    );
    for ratio in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, colour) = (x(ratio), if ratio == 1.0 { "#555" } else { "#ddd" });
        svg += &format!(
            "<path d=\"M{x} 48V{}\" stroke=\"{colour}\"/>",
            height - LINE / 2
        );
        svg += &format!("<text x=\"{x}\" y=\"42\" text-anchor=\"middle\">{ratio}x</text>\n");
    }
    for (index, (row, ratio)) in rows.into_iter().enumerate() {
        let (y, end) = (LINE * (index + 3), x(ratio));
        let colour = if ratio >= 1.0 { "#2a7ab0" } else { "#e08a1e" };
        let label = row
            .work
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('`', "");
        svg += &format!(
            "<text x=\"490\" y=\"{}\" text-anchor=\"end\">{label}</text>",
            y + 4
        );
        svg += &format!(
            "<path d=\"M{PARITY} {y}H{end:.1}\" stroke=\"{colour}\" stroke-width=\"12\"/>"
        );
        svg += &format!(
            "<text x=\"990\" y=\"{}\" text-anchor=\"end\">{ratio:.2}x</text>\n",
            y + 4
        );
    }
    svg + "</svg>\n"
}
