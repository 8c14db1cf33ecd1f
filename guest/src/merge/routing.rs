//! Which member a request is for, and what that member calls the thing that it names.

use mcp_bridge_common::config::Grant;

use super::lists::clash;
use super::member::Member;
use super::members::Members;
use super::names::may_be_hashed;
use super::uris::{APP_PLACES, escaped};
use crate::json::Json;
use crate::wire::{Fault, Method, code, mcp};

pub(super) enum Route {
    /// With the member's own name, URI or id.
    To(Grant, String),
    /// It can be told once these members have given these lists.
    AfterList(Method, Vec<Grant>),
    Refused(Fault),
}

/// `has_listed` says that the lists were asked for on this request's account, so that it is now or never.
pub(super) fn find(members: &Members, list: Method, shown: &str, has_listed: bool) -> Route {
    match list {
        Method::ListResources => by_uri(members, shown, has_listed),
        Method::ListTasks => by_task(members, shown),
        _ => by_name(members, list, shown, has_listed),
    }
}

pub(super) fn shown_task(member: &Member, own: &str) -> String {
    format!("{}.{own}", escaped(&member.name))
}

/// The one that gets what the merger does not know, if just one has no prefix.
pub(super) fn default_member(members: &Members) -> Option<Grant> {
    sole(members.listed().filter(|member| member.uris.are_bare()))
        .filter(|it| it.connect.is_none())
        .map(|member| member.grant)
}

fn by_name(members: &Members, list: Method, shown: &str, has_listed: bool) -> Route {
    let candidates = Vec::from_iter(members.listed().filter(|member| member.names.fit(shown).is_some()));
    let own = |member: &Member| member.lists.get(&list)?.names.get(shown).cloned();
    let owners = Vec::from_iter(candidates.iter().filter_map(|member| Some((*member, own(member)?))));
    let is_certain = has_listed || candidates.len() <= 1 || candidates.iter().all(|member| is_current(member, list));
    let is_plain = candidates.len() <= 1 && !may_be_hashed(shown);
    if !has_listed && !candidates.is_empty() && (!is_certain || (owners.is_empty() && !is_plain)) {
        return Route::AfterList(list, candidates.iter().map(|member| member.grant).collect());
    }
    if let Some(route) = among(shown, owners) {
        return route;
    }
    let best = candidates.iter().filter_map(|member| member.names.fit(shown)).max();
    let nearest = sole(candidates.iter().copied().filter(|member| member.names.fit(shown) == best));
    let of_app = || (list == Method::ListTools).then(|| app_tool(members, shown))?;
    // A server may have a tool that it does not list, and says best that it has none.
    let unlisted = |member: &Member| Some(Route::To(member.grant, member.names.own(shown)?.into()));
    let route = nearest.filter(|_| best > Some(0)).and_then(unlisted).or_else(of_app).or_else(|| unlisted(nearest?));
    route.unwrap_or_else(|| {
        let unknown = || mcp::unknown(list, shown, !members.is_legacy());
        Route::Refused(candidates.iter().find_map(|member| member.outage()).unwrap_or_else(unknown))
    })
}

/// An app calls its server's tools by the names that it knows them by.
fn app_tool(members: &Members, bare: &str) -> Option<Route> {
    let tools = |member: &'_ Member| {
        member.lists.get(&Method::ListTools).map(|list| list.names.values().any(|own| own == bare))
    };
    let owner = sole(members.listed().filter(|member| tools(member) == Some(true)))?;
    let has_app = |tool: &String| APP_PLACES.iter().any(|place| Json::trusted(tool).at(place).is_some());
    owner.lists[&Method::ListTools].items.iter().any(has_app).then(|| Route::To(owner.grant, bare.into()))
}

fn by_uri(members: &Members, shown: &str, has_listed: bool) -> Route {
    if let Some((member, own)) = members.listed().find_map(|member| Some((member, member.uris.own(shown)?))) {
        return Route::To(member.grant, own);
    }
    // It is of a member with no prefix, or stood in a text, where nothing is rewritten.
    let has_bare = members.listed().any(|member| member.uris.are_bare());
    let is_candidate = |member: &&Member| member.uris.are_bare() == has_bare && member.may_have("resources");
    let candidates = Vec::from_iter(members.listed().filter(is_candidate));
    if let [only] = candidates[..] {
        return Route::To(only.grant, shown.into());
    }
    for list in [Method::ListResources, Method::ListTemplates] {
        if !candidates.iter().all(|member| is_current(member, list)) {
            return Route::AfterList(list, candidates.iter().map(|member| member.grant).collect());
        }
        let fits =
            |own: &String| own == shown || own.split_once('{').is_some_and(|(start, _)| shown.starts_with(start));
        let owners = candidates.iter().filter(|member| member.lists[&list].names.values().any(fits));
        if let Some(route) = among(shown, owners.map(|member| (*member, shown.into())).collect()) {
            return route;
        }
    }
    if !has_listed && !candidates.is_empty() {
        return Route::AfterList(Method::ListResources, candidates.iter().map(|member| member.grant).collect());
    }
    Route::Refused(mcp::unknown(Method::ListResources, shown, !members.is_legacy()))
}

fn by_task(members: &Members, shown: &str) -> Route {
    let route = |member: &Member| Some(Route::To(member.grant, shown.strip_prefix(&shown_task(member, ""))?.into()));
    members
        .listed()
        .find_map(route)
        .unwrap_or_else(|| Route::Refused(Fault::new(code::INVALID_PARAMS, "task not found")))
}

fn among(shown: &str, mut owners: Vec<(&Member, String)>) -> Option<Route> {
    if owners.len() > 1 {
        return Some(Route::Refused(clash(shown, &Vec::from_iter(owners.iter().map(|(it, _)| it.name.as_str())))));
    }
    owners.pop().map(|(member, own)| Route::To(member.grant, own))
}

fn is_current(member: &Member, list: Method) -> bool {
    member.lists.get(&list).is_some_and(|known| known.is_current)
}

fn sole<'a>(mut members: impl Iterator<Item = &'a Member>) -> Option<&'a Member> {
    members.next().filter(|_| members.next().is_none())
}
