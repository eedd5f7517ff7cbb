import CPocketburst
import CoreML

/// One graph of a Core ML bundle, for one render at a time. Its tensors are all float32.
public final class CoreMLNetwork {
    private struct Manifest: Decodable {
        struct Graph: Decodable { let halo: Int32 }
        let version, tile, grid, coarse_blurs: Int32
        let graphs: [String: Graph]
    }

    private let model: MLModel, rule: Data, lock = NSLock()
    private var settings = pocketburst_network(), failure: Error?

    /// `folder` holds manifest.json, rejection.bin, and the .mlmodelc that Xcode makes of each package.
    public init(folder: URL, scale: Int32 = 2, steps: Int32 = 1) throws {
        let name = "\(steps > 0 ? "refine" : "network")_x\(scale)"
        let text = try Data(contentsOf: folder.appendingPathComponent("manifest.json"))
        let manifest = try JSONDecoder().decode(Manifest.self, from: text)
        guard let graph = manifest.graphs[name] else {
            throw PocketburstError(status: POCKETBURST_INVALID, message: "the bundle has no \(name)")
        }
        model = try MLModel(contentsOf: folder.appendingPathComponent("\(name).mlmodelc"))
        rule = try Data(contentsOf: folder.appendingPathComponent("rejection.bin"))
        (settings.version, settings.tile, settings.halo) = (manifest.version, manifest.tile, graph.halo)
        (settings.grid, settings.coarse_blurs) = (manifest.grid, manifest.coarse_blurs)
        (settings.scale, settings.steps, settings.strength) = (scale, steps, 1)
        settings.correct = manifest.graphs["refine_x\(scale)"] == nil ? 0 : 1
        settings.run = { user, _, inputs, inputCount, outputs, outputCount in
            Unmanaged<CoreMLNetwork>.fromOpaque(user!).takeUnretainedValue().run(
                UnsafeBufferPointer(start: inputs, count: Int(inputCount)),
                UnsafeBufferPointer(start: outputs, count: Int(outputCount)))
        }
    }

    /// Calls `body` with the graph as the C library takes it, and throws Core ML's error if it had one.
    func lend(_ body: (UnsafePointer<pocketburst_network>) -> pocketburst_status) throws -> pocketburst_status {
        failure = nil
        let status = rule.withUnsafeBytes { (bytes: UnsafeRawBufferPointer) -> pocketburst_status in
            var network = settings
            network.user = Unmanaged.passUnretained(self).toOpaque()
            network.rejection = bytes.bindMemory(to: Float.self).baseAddress
            network.rejection_length = bytes.count / MemoryLayout<Float>.size
            return withUnsafePointer(to: network, body)
        }
        if let failure { throw failure }
        return status
    }

    private typealias Tensors = UnsafeBufferPointer<pocketburst_tensor>

    /// A model serves one call at a time. The other threads merge meanwhile.
    private func run(_ inputs: Tensors, _ outputs: Tensors) -> Int32 {
        lock.lock()
        defer { lock.unlock() }
        do { try autoreleasepool { try predict(inputs, outputs) } } catch { failure = error }
        return failure == nil ? 0 : 1
    }

    private func predict(_ inputs: Tensors, _ outputs: Tensors) throws {
        var given: [String: Any] = [:]
        for tensor in inputs {
            let (n, h, w, c) = tensor.shape
            given[String(cString: tensor.name)] = try MLMultiArray(
                dataPointer: tensor.data, shape: [n, h, w, c].map { NSNumber(value: $0) },
                dataType: .float32, strides: [h * w * c, w * c, c, 1].map { NSNumber(value: $0) })
        }
        let results = try model.prediction(from: MLDictionaryFeatureProvider(dictionary: given))
        for tensor in outputs {
            let name = String(cString: tensor.name)
            let result = results.featureValue(for: name == "state" ? "next_state" : name)
            // An output's rows may be padded, and `scalars` leaves that out.
            guard let values = result?.shapedArrayValue(of: Float.self)?.scalars,
                values.count * MemoryLayout<Float>.size == tensor.bytes
            else { throw PocketburstError(status: POCKETBURST_INVALID, message: "\(name) does not fit") }
            tensor.data.copyMemory(from: values, byteCount: tensor.bytes)
        }
    }
}
