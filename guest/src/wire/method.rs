//! The methods that the bridge tells apart. Any other is forwarded all the same.

/// Of a subscription, and of any other subject that is kept.
pub(crate) const MAX_URI: usize = 8 * 1024;

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Method {
            $($variant,)*
            Other,
        }

        impl Method {
            pub(crate) fn named(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other,
                }
            }

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other => "other",
                }
            }
        }
    };
}

methods! {
    CallTool = "tools/call",
    Initialize = "initialize",
    Discover = "server/discover",
    Ping = "ping",
    ListTools = "tools/list",
    ListPrompts = "prompts/list",
    GetPrompt = "prompts/get",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    ReadResource = "resources/read",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    Listen = "subscriptions/listen",
    Complete = "completion/complete",
    SetLevel = "logging/setLevel",
    GetTask = "tasks/get",
    TaskResult = "tasks/result",
    UpdateTask = "tasks/update",
    CancelTask = "tasks/cancel",
    ListTasks = "tasks/list",
    Sample = "sampling/createMessage",
    Elicit = "elicitation/create",
    ListRoots = "roots/list",
    Initialized = "notifications/initialized",
    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    Log = "notifications/message",
    ToolsChanged = "notifications/tools/list_changed",
    PromptsChanged = "notifications/prompts/list_changed",
    ResourcesChanged = "notifications/resources/list_changed",
    ResourceUpdated = "notifications/resources/updated",
    RootsChanged = "notifications/roots/list_changed",
    Acknowledged = "notifications/subscriptions/acknowledged",
    TaskStatus = "notifications/tasks/status",
    ElicitationComplete = "notifications/elicitation/complete",
}

impl Method {
    pub(crate) fn is_list(self) -> bool {
        matches!(self, Self::ListTools | Self::ListPrompts | Self::ListResources | Self::ListTemplates)
    }

    /// A notification that says only that something has changed, so that one is as good as several.
    pub(crate) fn is_change(self) -> bool {
        matches!(self, Self::ToolsChanged | Self::PromptsChanged | Self::ResourcesChanged | Self::ResourceUpdated)
    }

    /// The first request of a conversation, in either era.
    pub(crate) fn is_opener(self) -> bool {
        matches!(self, Self::Initialize | Self::Discover)
    }

    pub(crate) fn is_about_task(self) -> bool {
        matches!(self, Self::GetTask | Self::TaskResult | Self::UpdateTask | Self::CancelTask)
    }

    /// Read-only by definition, so that running it twice does no harm.
    pub(crate) fn is_repeatable(self) -> bool {
        self.is_list() || matches!(self, Self::Ping | Self::Discover | Self::ListTasks)
    }

    /// Whether a modern server may answer it with `input_required`.
    pub(crate) fn may_need_input(self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }

    /// Whether it can be one of the `inputRequests` of such an answer.
    pub(crate) fn is_input_request(self) -> bool {
        matches!(self, Self::Sample | Self::Elicit | Self::ListRoots)
    }

    /// The parameter that says what a request acts on.
    pub(crate) fn subject(self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource | Self::Subscribe | Self::Unsubscribe | Self::ResourceUpdated => Some("uri"),
            Self::GetTask | Self::TaskResult | Self::UpdateTask | Self::CancelTask | Self::TaskStatus => Some("taskId"),
            _ => None,
        }
    }
}
