//! A blog's reads and writes, and careful hand-written rules for them.

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Executor, Postgres, Row};

/// Of the 500 users and the 5,000 articles, so many are in use.
const ACTIVE_USERS: i32 = 30;
const ACTIVE_ARTICLES: i32 = 200;
const ARTICLES: i32 = 5000;

const FOLLOWING: &str = "EXISTS (SELECT FROM follows WHERE follower = $1 AND followed = u.id)";
const LIKES: &str = "(SELECT count(*) FROM likes WHERE article = a.id), \
                     EXISTS (SELECT FROM likes WHERE article = a.id AND fan = $1)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
enum Page {
    Profile,
    Article,
    Comments,
    Newest,
    ByAuthor,
    Feed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Read {
    page: Page,
    viewer: Option<i32>,
    /// A user, an article or an offset.
    subject: i32,
}

#[derive(Clone, Copy)]
pub(crate) enum Write {
    Like { article: i32, fan: i32 },
    Follow { follower: i32, followed: i32 },
    Comment { article: i32, author: i32 },
    Edit { article: i32, column: &'static str },
    Publish { author: i32 },
    Bio { user: i32 },
    LogIn { user: i32 },
}

#[derive(Clone, Copy)]
pub(crate) enum Request {
    Read(Read),
    Write(Write),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Rows {
    pub(crate) rows: Vec<String>,
    /// Only under the hand-written rules.
    pub(crate) tags: Vec<(String, i32, i32)>,
}

/// One of `1..=count`, each about as likely as the inverse of its number.
#[expect(clippy::cast_possible_truncation, reason = "it is at most `count`")]
fn zipf(random: &mut Rng, count: i32) -> i32 {
    f64::from(count + 1).powf(random.f64()) as i32
}

impl Request {
    /// Half of the readers are not logged in. Newer articles are read more.
    pub(crate) fn random(random: &mut Rng, write_share: f64) -> Self {
        let (user, other) = (zipf(random, ACTIVE_USERS), zipf(random, ACTIVE_USERS));
        let article = ARTICLES + 1 - zipf(random, ACTIVE_ARTICLES);
        if random.f64() < write_share {
            return Self::Write(match random.u8(..20) {
                0..8 => Write::Like { article, fan: user },
                8..10 => Write::Follow {
                    follower: user,
                    followed: other,
                },
                10..14 => Write::Comment {
                    article,
                    author: user,
                },
                14 => Write::Edit {
                    article,
                    column: "title",
                },
                15 => Write::Edit {
                    article,
                    column: "body",
                },
                16 => Write::Publish { author: user },
                17 => Write::Bio { user },
                _ => Write::LogIn { user },
            });
        }
        let viewer = random.bool().then_some(user);
        let (page, viewer, subject) = match random.u8(..20) {
            0..2 => (Page::Profile, viewer, other),
            2..8 => (Page::Article, viewer, article),
            8..12 => (Page::Comments, viewer, article),
            12..16 => (Page::Newest, viewer, 20 * (zipf(random, 3) - 1)),
            16..18 => (Page::ByAuthor, viewer, other),
            _ => (Page::Feed, Some(user), 0),
        };
        Self::Read(Read {
            page,
            viewer,
            subject,
        })
    }
}

impl Read {
    /// The first two columns are an article and a user, which only the hand-written rules need.
    fn sql(self) -> String {
        let cards = |more| {
            format!(
                "SELECT a.id, u.id, a.slug, a.title, u.name, u.bio, {LIKES}, {FOLLOWING} {more} \
                 FROM articles a JOIN users u ON u.id = a.author"
            )
        };
        let newest = "ORDER BY a.id DESC LIMIT 20 OFFSET $2";
        match self.page {
            Page::Profile => {
                format!("SELECT 0, u.id, u.name, u.bio, {FOLLOWING} FROM users u WHERE u.name = $3")
            }
            Page::Article => cards(", a.body") + " WHERE a.slug = $3",
            Page::Comments => format!(
                "SELECT 0, u.id, c.body, u.name, u.bio, {FOLLOWING} FROM comments c \
                 JOIN articles a ON a.id = c.article JOIN users u ON u.id = c.author WHERE a.slug = $3 ORDER BY c.id"
            ),
            Page::Newest => format!("{} {newest}", cards("")),
            Page::ByAuthor => cards("") + " WHERE u.name = $3 ORDER BY a.id DESC LIMIT 20",
            Page::Feed => format!(
                "{} JOIN follows f ON f.followed = a.author WHERE f.follower = $1 {newest}",
                cards("")
            ),
        }
    }

    pub(crate) async fn run<'a>(
        self,
        db: impl Executor<'a, Database = Postgres> + Copy,
        with_tags: bool,
    ) -> sqlx::Result<Rows> {
        let Self {
            page,
            viewer,
            subject,
        } = self;
        let noun = if matches!(page, Page::Article | Page::Comments) {
            "slug"
        } else {
            "user"
        };
        let query = sqlx::query(AssertSqlSafe(self.sql()))
            .bind(viewer)
            .bind(subject);
        let found = query.bind(format!("{noun}{subject}")).fetch_all(db).await?;
        let rows = found.iter().map(cache_sqlx_tests::print).collect();
        let mut tags = Vec::new();
        if !with_tags {
            return Ok(Rows { rows, tags });
        }
        let mut add = |name: &str, one, other| tags.push((name.to_owned(), one, other));
        for row in &found {
            let (article, user) = (row.try_get(0)?, row.try_get(1)?);
            add("card", article, 0);
            add("user", user, 0);
            if let Some(viewer) = viewer {
                add("follow", viewer, user);
            }
        }
        match page {
            Page::Profile => {}
            Page::Article => add("body", subject, 0),
            Page::Comments => add("comments", subject, 0),
            Page::Newest => add("newest", 0, 0),
            Page::ByAuthor => add("by", subject, 0),
            Page::Feed => {
                add("feed", viewer.unwrap_or(0), 0);
                let followed =
                    sqlx::query_scalar("SELECT followed FROM follows WHERE follower = $1");
                followed
                    .bind(viewer)
                    .fetch_all(db)
                    .await?
                    .into_iter()
                    .for_each(|it| add("by", it, 0));
            }
        }
        Ok(Rows { rows, tags })
    }
}

impl Write {
    pub(crate) async fn run(self, db: impl Executor<'_, Database = Postgres>) -> sqlx::Result<()> {
        let toggle = |table, one, other| {
            format!(
                "WITH gone AS (DELETE FROM {table} WHERE {one} = $1 AND {other} = $2 RETURNING 1) \
                 INSERT INTO {table} SELECT $1, $2 WHERE NOT EXISTS (SELECT FROM gone) ON CONFLICT DO NOTHING"
            )
        };
        let (sql, one, other) = match self {
            Self::Like { article, fan } => (toggle("likes", "article", "fan"), article, fan),
            Self::Follow { follower, followed } => (
                toggle("follows", "follower", "followed"),
                follower,
                followed,
            ),
            Self::Comment { article, author } => (
                "INSERT INTO comments VALUES (DEFAULT, $1, $2, 'More')".to_owned(),
                article,
                author,
            ),
            Self::Edit { article, column } => (
                format!("UPDATE articles SET {column} = {column} || '!' WHERE id = $1"),
                article,
                0,
            ),
            Self::Publish { author } => (
                "INSERT INTO articles VALUES (DEFAULT, gen_random_uuid(), $1, 'New', '')"
                    .to_owned(),
                author,
                0,
            ),
            Self::Bio { user } => (
                "UPDATE users SET bio = bio || '!' WHERE id = $1".to_owned(),
                user,
                0,
            ),
            Self::LogIn { user } => (
                "UPDATE users SET seen = seen + 1 WHERE id = $1".to_owned(),
                user,
                0,
            ),
        };
        sqlx::query(AssertSqlSafe(sql))
            .bind(one)
            .bind(other)
            .execute(db)
            .await
            .map(drop)
    }

    /// What the hand-written rules evict.
    pub(crate) fn tags(self) -> Vec<(&'static str, i32, i32)> {
        match self {
            Self::Like { article, .. }
            | Self::Edit {
                article,
                column: "title",
            } => vec![("card", article, 0)],
            Self::Edit { article, .. } => vec![("body", article, 0)],
            Self::Follow { follower, followed } => {
                vec![("follow", follower, followed), ("feed", follower, 0)]
            }
            Self::Comment { article, .. } => vec![("comments", article, 0)],
            Self::Publish { author } => vec![("newest", 0, 0), ("by", author, 0)],
            Self::Bio { user } => vec![("user", user, 0)],
            Self::LogIn { .. } => Vec::new(),
        }
    }
}
