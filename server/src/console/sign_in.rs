//! Trading a token for a session.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Html, html};
use usher_routing::{Code, Failure};

use super::layout::{self, Section};
use super::parts::link;
use super::visit::Fields;
use super::{HOME, SIGN_IN, session};
use crate::access::Principal;
use crate::app::App;
use crate::secrets;

/// To the form, and afterwards back to the page that was asked for.
pub(super) fn redirect(method: &Method, uri: &Uri) -> Response {
    let next = uri.path_and_query().map(|next| next.as_str()).filter(|next| method.is_safe() && *next != HOME);
    Redirect::to(&link(SIGN_IN, &[("next", next.unwrap_or_default())])).into_response()
}

pub(super) async fn form(uri: Uri) -> Response {
    page(Fields::of_query(&uri).text("next"), None)
}

pub(super) async fn sign_in(State(app): State<Arc<App>>, request: Request) -> Response {
    let fields =
        match crate::transport::read_small_body(&app, request.into_body()).await.map(|body| Fields::parse(&body)) {
            Ok(fields) => fields,
            Err(failure) => return page("", Some(&failure)),
        };
    let next = fields.text("next");
    let is_local = next.starts_with("/console/") && next.bytes().all(|byte| byte.is_ascii_graphic());
    match begin(&app, fields.text("token")) {
        Ok((cookie, first)) => {
            ([(header::SET_COOKIE, cookie)], Redirect::to(if is_local { next } else { first.path() })).into_response()
        }
        Err(failure) => page(next, Some(&failure)),
    }
}

/// The cookie, and the first section that the token may see.
fn begin(app: &App, secret: &str) -> Result<(String, Section), Failure> {
    let hash = secrets::hash(secret);
    let first = Section::open_to(&Principal::with_hash(app, hash.clone())?).next();
    let runners = || Failure::new(Code::PermissionDenied, "this is a runner's token; sign in with one that has a role");
    Ok((session::begin(app, &hash)?, first.ok_or_else(runners)?))
}

pub(super) async fn sign_out(State(app): State<Arc<App>>) -> Response {
    ([(header::SET_COOKIE, session::end(&app))], Redirect::to(SIGN_IN)).into_response()
}

fn page(next: &str, failure: Option<&Failure>) -> Response {
    let body: Html = html! {
        main.sign-in {
            h1 { (layout::brand()) }
            form.card.stack method="post" action=(SIGN_IN) {
                @if let Some(failure) = failure { p.notice.bad role="alert" { (failure.message) } }
                p.notice.warn #from-link hidden {
                    "The link filled in a token. Go on only if you know where the link came from."
                }
                input type="hidden" name="next" value=(next);
                label { "Token" input #token type="password" name="token" required autofocus autocomplete="off"; }
                button.primary #sign-in { "Sign in" }
            }
            p.dim {
                "Make a token with " code { "usher token create" } ". The first one is in "
                code { (crate::ADMIN_TOKEN_FILE) } " in the server's data folder."
            }
        }
    };
    (layout::status(failure), layout::document("Sign in", body)).into_response()
}
