//! The frame around every page.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Html, html};
use usher_input::words::join;
use usher_proto::{CallName, http_status};
use usher_routing::Failure;

use super::parts::plain;
use super::{HOME, ICON, INVOCATION, SCRIPT, SIGN_OUT, STYLES};
use crate::access::Principal;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Overview,
    Fleet,
    Explain,
    Invocations,
    Approvals,
}

impl Section {
    /// Its path, and the call without which it is of no use.
    fn row(self) -> (&'static str, CallName) {
        match self {
            Self::Overview => (HOME, CallName::Doctor),
            Self::Fleet => ("/console/fleet", CallName::ListDocuments),
            Self::Explain => ("/console/explain", CallName::Explain),
            Self::Invocations => ("/console/invocations", CallName::ListInvocations),
            Self::Approvals => ("/console/approvals", CallName::Approve),
        }
    }

    pub(super) fn path(self) -> &'static str {
        self.row().0
    }

    /// In the order of the menu.
    pub(super) fn open_to(who: &Principal) -> impl Iterator<Item = Self> {
        let all = [Self::Overview, Self::Fleet, Self::Explain, Self::Approvals, Self::Invocations];
        all.into_iter().filter(|section| who.may_call(section.row().1).is_ok())
    }
}

pub(super) enum Answer {
    Page { title: String, status: StatusCode, body: Html },
    SeeOther(String),
}

impl Answer {
    pub(super) fn page(title: impl ToString, body: Html) -> Self {
        Self::refusing(None, title, body)
    }

    /// A page that shows `failure` in its own way, beside the form that can mend it.
    pub(super) fn refusing(failure: Option<&Failure>, title: impl ToString, body: Html) -> Self {
        Self::Page { title: title.to_string(), status: status(failure), body }
    }
}

pub(super) fn status(failure: Option<&Failure>) -> StatusCode {
    failure.and_then(|failure| StatusCode::from_u16(http_status(failure)).ok()).unwrap_or_default()
}

pub(super) fn respond(who: &Principal, section: Option<Section>, answer: Result<Answer, Failure>) -> Response {
    let answer = answer.unwrap_or_else(|failure| {
        let title = status(Some(&failure)).canonical_reason().unwrap_or_default();
        let body = html! { h1 { (title) } p.notice.bad role="alert" { (plain(&failure.message)) } };
        Answer::refusing(Some(&failure), title, body)
    });
    match answer {
        Answer::SeeOther(path) => Redirect::to(&path).into_response(),
        Answer::Page { title, status, body } => {
            let framed =
                html! { a.skip href="#main" { "Skip to the content" } (header(who, section)) main #main { (body) } };
            (status, document(&title, framed)).into_response()
        }
    }
}

pub(super) fn brand() -> Html {
    html! { span.brand { img src=(ICON) alt=""; "Usher" } }
}

fn header(who: &Principal, current: Option<Section>) -> Html {
    let token = &who.token;
    html! {
        header.top {
            (brand())
            nav aria-label="Sections" {
                @for section in Section::open_to(who) {
                    a href=(section.path()) aria-current=[(current == Some(section)).then_some("page")] {
                        (format!("{section:?}"))
                    }
                }
            }
            form.jump action=(INVOCATION) role="search" {
                input #jump name="id" required placeholder="Invocation or audit id" aria-label="Invocation or audit id"
                    autocomplete="off" spellcheck="false";
            }
            form.who method="post" action=(SIGN_OUT) {
                span title=(join(&token.roles, ", ")) {
                    @if let Some(name) = &token.name { (plain(name)) " " }
                    span.dim { (token.owner) }
                }
                button #sign-out { "Sign out" }
            }
        }
    }
}

pub(super) fn document(title: &str, body: Html) -> axum::response::Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Usher" }
                link rel="icon" href=(ICON);
                link rel="stylesheet" href=(STYLES);
                script defer src=(SCRIPT) {}
            }
            body { (body) }
        }
    };
    axum::response::Html(document.into_string())
}
