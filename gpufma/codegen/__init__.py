"""Programs to WGSL text. Pure: nothing here touches a device."""
