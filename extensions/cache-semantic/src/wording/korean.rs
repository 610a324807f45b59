//! Korean words, by their endings. An ending that is not listed leaves two forms apart, which costs only a miss.

use super::{Kind, Role, Word, listed};

/// Each with the role that it gives and the syllables that must remain, since many nouns end like a particle.
const PARTICLES: &[(&str, Role, usize)] = &[
    ("에게서 한테서 에서 부터 보다", Role::Source, 1),
    ("까지 으로 에게 한테", Role::Goal, 1),
    ("을 를", Role::Object, 1),
    ("은 는 의 에", Role::None, 1),
    ("로", Role::Goal, 2),
    ("이 가", Role::Subject, 2),
    ("과 와 란", Role::None, 2),
];

/// Verb endings and copulas, the longer before any that they end in.
const ENDINGS: &str = "해주세요 해줄래 해줘 하려면 하나요 합니까 합니다 하는지 하는 하기 하고 하면 하죠 해야 해요 할까요 할까 \
    인가요 입니까 인지 이에요 예요 이야 습니까 습니다 주세요 으려면 려면 나요 어요 아요 까요 세요 줘 죠 요";

const FILLERS: &str = "좀 혹시 제가 내가 저 나 제 내 수 것 거 건 그 이 있 하 해 해야 해요 하나요 하죠 합니까 할 하는 하면 \
    하려면 되 돼 됩니까 주세요 줘 싶 싶어 싶은데 있어 있을 정도";
const LIGHT: &str = "방법 법 알려 알고 알 설명 말 궁금 궁금해 추천 가장 제일 좋";
const QUESTIONS: &str =
    "어떻게 어때 어떤 어떤가 어떻 무엇 뭐 뭐야 뭔가 뭔지 무슨 어디 어디야 어느 얼마 얼마나 얼마야";
const PINNED: &str = "왜 언제 오늘 내일 어제 모레 작년 올해 내년 지난 다음 전 후 이상 이하";
const NUMBERS: &str = "한 두 세 네 둘 셋 넷 다섯 여섯 일곱 여덟 아홉 열 스무 십 백 천 만 억";
const SYNONYMS: &[&str] = &[
    "변경 바꾸 바꿔 바꿀",
    "삭제 지우 지워 지울",
    "구매 구입",
    "비밀번호 암호 비번",
    "만들 만드",
];

pub(super) fn word(text: &str) -> Word {
    if is_negation(text) {
        // The verb is often part of the same word, so the whole word has to recur.
        return Word::verbatim(without_ending(text), Kind::Pinned);
    }
    let (stem, role) = without_particles(without_ending(text));
    let lists = [
        (Kind::Filler, FILLERS),
        (Kind::Light, LIGHT),
        (Kind::Question, QUESTIONS),
        (Kind::Pinned, PINNED),
        (Kind::Literal, NUMBERS),
    ];
    match lists
        .into_iter()
        .find(|(_, words)| listed(words, text) || listed(words, stem))
    {
        // The question word varies with the sentence's build ("어때", "어떤가요") more than with its meaning.
        Some((Kind::Question, _)) => Word::verbatim("무엇", Kind::Filler),
        Some((kind, _)) => Word::verbatim(stem, kind),
        None => {
            let stem = SYNONYMS
                .iter()
                .find(|group| listed(group, stem))
                .unwrap_or(&stem);
            Word::new(stem, stem, Kind::Content, role)
        }
    }
}

fn is_negation(text: &str) -> bool {
    listed("안 마 마세요 말고 말아야", text)
        || [
            "않", "없", "못", "아니", "아닌", "안되", "안돼", "안됩", "안하", "안해", "불가",
        ]
        .iter()
        .any(|part| text.contains(part))
}

fn without_ending(text: &str) -> &str {
    ENDINGS
        .split(' ')
        .find_map(|ending| text.strip_suffix(ending).filter(|stem| !stem.is_empty()))
        .unwrap_or(text)
}

/// Strips until nothing is left to strip, so that "고양이" and "고양이를" agree. The outermost particle gives the role.
fn without_particles(mut stem: &str) -> (&str, Role) {
    let mut role = None;
    while let Some((shorter, given)) = PARTICLES.iter().find_map(|&(particles, role, rest)| {
        let shorter = particles
            .split(' ')
            .find_map(|particle| stem.strip_suffix(particle))?;
        shorter.chars().nth(rest - 1).map(|_| (shorter, role))
    }) {
        stem = shorter;
        role.get_or_insert(given);
    }
    (stem, role.unwrap_or(Role::None))
}
