@_exported import CPocketburst
import Foundation

public struct PocketburstError: Error {
    public let status: pocketburst_status
    public let message: String
}

/// A ring of the latest frames. Calls must not overlap, except for `cancel`. See pocketburst.h.
public final class Burst {
    private var handle: OpaquePointer?

    public init(keep: Int32 = 8, threads: Int32 = 4) throws {
        var lent = pocketburst_threads()
        lent.count = threads
        lent.spread = { _, count, work, job in
            DispatchQueue.concurrentPerform(iterations: Int(count)) { work!(job, Int32($0)) }
        }
        try check(pocketburst_create(&lent, &handle))
        try check(pocketburst_keep(handle, keep))
    }

    deinit { pocketburst_destroy(handle) }

    public func add(_ frame: pocketburst_frame) throws {
        try check(withUnsafePointer(to: frame) { pocketburst_add_frame(handle, $0) })
    }

    public func cancel() { pocketburst_cancel(handle) }

    /// Gives the photo to `take` tile by tile, on several threads. Without a network it is the preview.
    public func render(
        _ region: pocketburst_rect, with network: CoreMLNetwork?,
        color: pocketburst_color = POCKETBURST_SRGB8,
        take: @escaping (pocketburst_tile) -> Void
    ) throws {
        let taker = Unmanaged.passRetained(Taker(take))
        defer { taker.release() }
        var photo = pocketburst_photo()
        photo.region = region
        photo.color = color
        photo.user = taker.toOpaque()
        photo.take = { user, _, tile in
            Unmanaged<Taker>.fromOpaque(user!).takeUnretainedValue().take(tile!.pointee)
            return 0
        }
        try check(pocketburst_sharpest(handle, &photo.reference))
        guard let network else { return try check(pocketburst_preview(handle, &photo)) }
        try check(try network.lend { pocketburst_render(handle, $0, &photo) })
    }

    private func check(_ status: pocketburst_status) throws {
        if status == POCKETBURST_OK { return }
        throw PocketburstError(status: status, message: String(cString: pocketburst_message(handle)))
    }
}

private final class Taker {
    let take: (pocketburst_tile) -> Void
    init(_ take: @escaping (pocketburst_tile) -> Void) { self.take = take }
}
