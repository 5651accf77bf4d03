"""Programs to WGSL text. Nothing here touches a device."""
