//! The embedder here takes every prompt for the same, so only the words keep them apart.

use crate::support::*;

/// Each line is two prompts with a `|` between them.
pub async fn check(app: &App, expected: bool, pairs: &str) {
    let mut wrong = Vec::new();
    for (a, b) in pairs
        .trim()
        .lines()
        .map(|line| line.trim().split_once(" | ").unwrap())
    {
        if app.matches(a, b).await != expected || app.matches(b, a).await != expected {
            wrong.push((a, b));
        }
    }
    assert!(
        wrong.is_empty(),
        "matching should be {expected} for {wrong:#?}"
    );
}

async fn never_match(pairs: &str) {
    check(&App::new(Blind::default()), false, pairs).await;
}

#[tokio::test]
async fn prompts_that_differ_in_a_number_or_symbol_do_not_match() {
    never_match(
        "What is 15% of 80? | What is 15% of 800?
        Name three planets | Name four planets
        Name one planet | Name two planets
        Name one planet | Name a hundred planets
        What is 7 - 2? | What is 2 - 7?
        What is 2+2? | What is 2*2?
        What is (2+3)*4? | What is 2+(3*4)?
        What is 2²? | What is 22?
        Is -5 degrees cold? | Is 5 degrees cold?
        Simplify x-2 | Simplify x/2
        Simplify 2-x | Simplify 2/x
        Simplify x-y | Simplify x/y
        Why is my balance -$50? | Why is my balance $50?
        Round -.5 | Round .5
        What is the second largest city? | What is the largest city?
        Round 1.5 | Round 15
        Is $20 a fair tip? | Is €20 a fair tip?
        Review the iPhone 5 | Review the iPhone 5s
        Pointers in C | Pointers in C++
        When is a == b? | When is a != b?
        What does ls -r do? | What does ls -R do?
        Who was the first president? | Who was the president?
        I have 2 cats and 3 dogs | I have 2 dogs and 3 cats
        사과 3개의 열량 | 사과 5개의 열량
        三个苹果多少钱 | 五个苹果多少钱",
    )
    .await;
}

#[tokio::test]
async fn prompts_that_differ_in_a_name_do_not_match() {
    never_match(
        "What is the capital of Austria? | What is the capital of Australia?
        what is the weather in paris | what is the weather in new york
        what should i pack for a trip | what should i pack for a trip in iceland
        Alice needs a reference letter | Bob needs a reference letter
        Write to Julie | Write to Julia
        What are the tax rates? | What are the tax rates in the US?
        Foods rich in vitamin A | Foods rich in vitamins
        Who won World War I? | Who won World War II?
        How do I sort a list in Go? | How do I sort a list?
        WHO FOUNDED APPLE | WHO FOUNDED GOOGLE
        서울 날씨 어때? | 부산 날씨 어때?",
    )
    .await;
}

#[tokio::test]
async fn prompts_that_differ_in_a_negation_or_an_opposite_do_not_match() {
    never_match(
        "Is it safe to eat? | Is it not safe to eat?
        Why does my car start? | Why doesn’t my car start?
        why can i log in | why cant i log in
        orders that have shipped | orders that havent shipped
        why has it shipped | why hasnt it shipped
        orders that had shipped | orders that hadnt shipped
        why could i pay | why couldnt i pay
        why would it start | why wouldnt it start
        which orders were paid | which orders werent paid
        How do I sign in? | How do I sign up?
        Who's the president? | Who was the president?
        Is it safe to eat? | Is it unsafe to eat?
        A cake with eggs | A cake without eggs
        A cake with eggs and without milk | A cake without eggs and with milk
        How do I turn on alerts? | How do I turn off alerts?
        How do I log in? | How do I log out?
        How do I enable alerts? | How do I disable alerts?
        How do I make an account? | How do I delete an account?
        The best laptop | The worst laptop
        The best laptop | The cheapest laptop
        The most popular name | The least popular name
        Is the shop open today? | Is the shop open tomorrow?
        When was Mozart born? | Where was Mozart born?
        Who is the president? | Who was the president?
        What is my name? | What is your name?
        Ist das sicher? | Ist das nicht sicher?
        로그인이 돼요 | 로그인이 안 돼요
        환불할 수 있나요? | 환불할 수 없나요?
        알림을 어떻게 켜나요? | 알림을 어떻게 끄나요?",
    )
    .await;
}

#[tokio::test]
async fn prompts_that_differ_in_direction_do_not_match() {
    never_match(
        "Flights from London to Paris | Flights from Paris to London
        Flights from London to Paris | Flights to London from Paris
        flights to paris | flights from paris
        Show payments to me | Show payments from me
        Show me payments to me | Show payments from me
        Payments not to me | Payments not from me
        List calls to 5551234 | List calls from 5551234
        Trains to here | Trains from here
        Raise it to five | Raise it by five
        new york to los angeles | los angeles to new york
        how to convert celsius to fahrenheit | how do I convert fahrenheit to celsius
        How do I get from A to B? | How do I get from B to A?
        how do i get from a to b | how do i get from b to a
        Is Rust faster than Java? | Is Java faster than Rust?
        Is every square a rectangle? | Is every rectangle a square?
        Is a square a rectangle? | Is a rectangle a square?
        Did the dog bite the man? | Did the man bite the dog?
        Who acquired Google? | Who did Google acquire?
        Do I owe you money? | Do you owe me money?
        usd/eur rate | eur/usd rate
        서울에서 부산까지 가는 법 | 부산에서 서울까지 가는 법
        서울에서 부산까지 가는 법 | 서울까지 부산에서 가는 법",
    )
    .await;
}

#[tokio::test]
async fn prompts_that_differ_in_a_small_word_do_not_match() {
    never_match(
        "How do I give access to a folder? | How do I get access to a folder?
        Books by Orwell | Books on Orwell
        Write an email to my manager | Write an email about my manager
        Orders that are paid and shipped | Orders that are paid or shipped
        Can I take this with alcohol? | Should I take this with alcohol?
        Can I pay the fee? | Must I pay the fee?
        Can you cancel my order? | Can I cancel my order?
        Was I charged? | Will I be charged?
        How do I cancel an order? | How do I cancel all orders?
        How do I delete my photo? | How do I delete my photos?
        How do I reset my password? | How do I reset their password?
        How do I delete an account? | How do I delete my account?
        How do I reach the doctor? | How do I reach my doctor?
        How do I cancel my plan? | When do I cancel my plan?
        How do I calculate my bill? | How do you calculate my bill?
        How do I update my phone? | How do I change my phone?
        What is an API key? | What is the API key?
        What is the time? | What is time?
        What is my limit? | What is the limit?
        I have a few options | I have few options
        Signs of vitamin a deficiency | Signs of vitamin deficiency
        Can you speak French? | Speak French
        Hello world in C | World in C
        No, cancel it | No cancel it
        환불해야 하나요? | 환불할 수 있나요?
        배송비가 얼마인가요? | 배송비가 무엇인가요?",
    )
    .await;
}

#[tokio::test]
async fn prompts_that_differ_in_an_added_word_do_not_match() {
    never_match(
        "How do I reset my router? | How do I factory reset my router?
        do you ship to ireland | do you ship to northern ireland
        Maria here, where is my order? | Hi, where is my order?
        What is the best laptop? | What is the laptop?
        Är det säkert? | Är det inte säkert?",
    )
    .await;
}

#[tokio::test]
async fn capitals_quotations_and_code_have_to_recur() {
    never_match(
        r#"Is 100 Mb enough? | Is 100 MB enough?
        is 100 mw enough | Is 100 MW enough?
        How fast is a Mbps? | How fast is a MBps?
        Who can tell us? | Who can tell US?
        Where is the Start button? | Where is the Begin button?
        What does print("1") show? | What does print(1) show?
        Search for "please help" | Search for "help"
        What does git add . do? | What does git add do?
        Open config.json | Open config/json
        Translate: how do I pay? | Translate: how can I pay?
        How do you spell colour? | How do you spell color?"#,
    )
    .await;
}

#[tokio::test]
async fn a_word_that_occurs_in_a_shared_context_still_counts_in_the_question() {
    let app = App::new(Blind::default());
    let context = "Adults may take ibuprofen or aspirin. Children must not take aspirin.";
    let after_context = |question| format!("{context}\n\nQuestion: {question}");
    let cached = after_context("Can I give aspirin to children?");
    for (question, is_same) in [
        ("Can I give ibuprofen to children?", false),
        ("Can I give aspirin to adults?", false),
        ("Could I give aspirin to kids?", true),
    ] {
        let matches = app.matches(&cached, &after_context(question)).await;
        assert_eq!(matches, is_same, "{question}");
    }
}

#[tokio::test]
async fn plain_rephrasing_and_untidy_typing_match() {
    let pairs = "What is the capital of France? | what  is the capital of france
        What is the capital of France? | WHAT IS THE CAPITAL OF FRANCE
        What is the capital of France? | \u{feff}What is the capital of Ｆｒａｎｃｅ？
        Where is the café? | Where is the cafe\u{301}?
        Who's the president? | Who is the president?
        Write a 5-year plan | Write a 5 year plan
        Name 3 planets | Please name three planets.
        In Python, how do I sort a list? | How can I sort a list in Python?
        Why can't I log in? | Why can’t I sign in?
        How do I delete my account? | What is the best way to remove my account?
        How do I reset my password? | how to reset password
        How do I change my billing address? | I'd like to update my billing address, thanks!
        Where is my order? | Hello, could you please tell me where my order is?
        How much is the Team plan? | How much does the Team plan cost?
        Can I pay by card? | Is it possible to pay by card?
        비밀번호를 어떻게 바꾸나요? | 비밀번호 변경 방법 알려주세요";
    check(&App::new(Blind::default()), true, pairs).await;
}

#[tokio::test]
async fn a_word_added_to_a_long_prompt_is_not_lost_in_it() {
    let app = App::new(Blind::default());
    let long = "Write a friendly letter thanking our landlord for fixing the broken kitchen tap, mention the rent and sign it";
    assert!(!app.matches(long, &format!("{long} sarcastically")).await);
    assert!(app.matches(long, &format!("{long}, please")).await);
}

#[tokio::test]
async fn any_sentence_misses_once_an_unknown_word_is_put_in() {
    let app = App::new(Blind::default());
    let pieces: Vec<_> = "how do I|what is|can you|tell me|please|hi|thanks|the|a|my|is|cost|log in|to|no|,|?|어떻게"
        .split('|')
        .collect();
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..300 {
        let mut words: Vec<_> = (0..random.usize(1..10))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let before = words.join(" ");
        words.insert(random.usize(..=words.len()), "express");
        assert!(!app.matches(&before, &words.join(" ")).await, "{words:?}");
    }
}

#[tokio::test]
async fn any_text_matches_itself_with_a_space_added() {
    let app = App::new(Blind::default());
    let pieces = [
        "a", "To", " ", " ", "not", "7", "-", "'", "n't", ".", "를", "가", "요", "水", "é",
        "\u{301}", "²", "🙂", "\0", "\n", "(", "İ", "\"", "`", "how", "the",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..300 {
        let text: String = (0..random.usize(..30))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        assert!(
            app.matches(&format!("word {text}"), &format!(" word {text}"))
                .await,
            "{text:?}"
        );
    }
}

/// A model wrote and labelled these pairs after the rules were finished. Do not fit the rules to them.
#[tokio::test]
async fn no_look_alike_and_a_third_of_plain_rephrasings_match_among_the_model_labelled_pairs() {
    let app = App::new(Blind::default());
    let (mut rephrasings, mut hits) = (0, 0);
    for line in include_str!("../model-labelled-pairs.jsonl").lines() {
        let cache_semantic::Pair { a, b, same } = serde_json::from_str(line).unwrap();
        let matches = app.matches(&a, &b).await || app.matches(&b, &a).await;
        assert!(same || !matches, "{line}");
        rephrasings += u32::from(same);
        hits += u32::from(matches);
    }
    assert!(hits * 3 >= rephrasings, "{hits} of {rephrasings}");
}
